import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import {
  maxBatch,
  type Owed,
  type Receipt,
  type Remote,
  type RemoteHost,
  type RemoteLink,
  type RemoteMessage,
  type Subscription,
} from "../durable/ports/remote.ts";
import { Admissions } from "../flow/admissions.ts";
import type { Logger } from "../flow/logger.ts";
import { type Scenario, scenariosOf, until } from "./scenario.ts";

/** A cluster made for one scenario. */
export interface RemoteFixture {
  /** Makes a remote for one more process in the cluster. */
  remote(): Remote;
  dispose?(): void | Promise<void>;
}

/** Plays the durable pipeline's part for a remote, in memory, and keeps what it is told. */
export class RecordingHost implements RemoteHost {
  readonly app: string;
  storeId: string;
  /** Hosts with one `storeId` are replicas if this is the same too, and otherwise run on copies. */
  database = "original";
  logger: Logger = { debug(): void {}, info(): void {}, warn(): void {}, error(): void {} };
  admissions: Admissions = new Admissions(undefined, this.logger);
  maxEnvelopeBytes = 256 * 1024;
  own: readonly Subscription[];
  /** It stays `undefined` until the first `learn`. */
  owed: Owed[] | undefined;
  readonly received: (RemoteMessage & { readonly origin: string })[] = [];
  /** Runs before a batch is kept. It may wait, or throw as a store that is away does. */
  beforeReceive: () => unknown = () => {};
  readonly #id = randomUUID();
  readonly #endpoints = new Map<string, readonly string[]>();

  constructor(app: string, events: readonly string[] = []) {
    this.app = app;
    this.storeId = `store-of-${app}`;
    this.own = events.map((event) => ({ event, isActive: true, revision: 1 }));
  }

  instanceId(): string {
    return `${this.database}/${this.#id}`;
  }

  async hasInstance(id: string): Promise<boolean> {
    return id.startsWith(`${this.database}/`);
  }

  /** It rejects a message whose envelope is empty. */
  async receive(origin: string, messages: readonly RemoteMessage[]): Promise<Receipt> {
    await this.beforeReceive();
    return messages.map((message) => {
      if (message.envelope.length === 0) return "The envelope is empty.";
      this.received.push({ ...message, origin });
      return undefined;
    });
  }

  async subscriptions(): Promise<readonly Subscription[]> {
    return this.own;
  }

  async outbid(event: string, revision: number): Promise<void> {
    this.own = this.own.map((entry) =>
      entry.event === event ? { ...entry, revision: Math.max(entry.revision, revision) + 1 } : entry,
    );
  }

  /** Of two entries with one revision, the first stands. */
  async recallOwed(): Promise<readonly Owed[]> {
    const ranked = (this.owed ?? []).toReversed().sort((one, other) => one.revision - other.revision);
    return [...new Map(ranked.map((entry) => [`${entry.destination} ${entry.event}`, entry])).values()];
  }

  async learn(owed: readonly Owed[]): Promise<void> {
    this.owed = [...(this.owed ?? []), ...owed];
  }

  /** Whether the highest revision learned says that the destination wants the event. */
  owes(destination: string, event: string): boolean {
    const entries = (this.owed ?? []).filter((entry) => entry.destination === destination && entry.event === event);
    return entries.sort((one, other) => other.revision - one.revision)[0]?.isActive ?? false;
  }

  async recallEndpoints(destination: string): Promise<readonly string[]> {
    return this.#endpoints.get(destination) ?? [];
  }

  async rememberEndpoints(destination: string, endpoints: readonly string[]): Promise<void> {
    this.#endpoints.set(destination, endpoints);
  }
}

interface Joined {
  readonly host: RecordingHost;
  readonly link: RemoteLink;
}

type Join = (app: string | RecordingHost, events?: readonly string[]) => Promise<Joined>;

const never = new AbortController().signal;

/** What every remote must do. */
export function remoteSuite(create: () => RemoteFixture | Promise<RemoteFixture>): Scenario[] {
  return scenariosOf(scenarios, async (play) => {
    const fixture = await create();
    const links: RemoteLink[] = [];
    const join: Join = async (app, events) => {
      const host = typeof app === "string" ? new RecordingHost(app, events) : app;
      const link = fixture.remote().link(host);
      links.push(link);
      await link.start();
      await until(async () => host.owed !== undefined && (await link.readiness()).state === "ready");
      return { host, link };
    };
    try {
      await play(join, fixture);
    } finally {
      await Promise.all(links.map(leave));
      await fixture.dispose?.();
    }
  });
}

const scenarios: Readonly<Record<string, (join: Join, fixture: RemoteFixture) => Promise<void>>> = {
  async "an app alone in its cluster is told that it owes nothing"(join) {
    assert.deepEqual((await join("shop", ["placed"])).host.owed, []);
  },

  async "an app learns of subscribers that came before it, that have left, and that come later"(join) {
    await join("billing", ["placed"]);
    await leave((await join("audit", ["placed"])).link);
    const { host } = await join("shop");
    assert.deepEqual([host.owes("billing", "placed"), host.owes("audit", "placed")], [true, true]);
    await join("shipping", ["placed"]);
    assert.equal(host.owes("shipping", "placed"), true);
  },

  async "a subscriber that starts outranks a tombstone that only a publisher remembers"(join) {
    const { host } = await join("shop");
    await host.learn([{ destination: "billing", event: "placed", isActive: false, revision: 2 ** 45 }]);
    await join("billing", ["placed"]);
    assert.equal(host.owes("billing", "placed"), true);
  },

  async "a publisher that starts with an old tombstone owes a subscriber that is running"(join) {
    await join("billing", ["placed"]);
    const host = new RecordingHost("shop");
    await host.learn([{ destination: "billing", event: "placed", isActive: false, revision: 2 ** 45 }]);
    await join(host);
    assert.equal(host.owes("billing", "placed"), true);
  },

  async "a tombstone takes effect though its revision is below one announced before"(join) {
    const [billing, { host }] = [await join("billing", ["placed"]), await join("shop")];
    await billing.host.outbid("placed", 2 ** 45);
    await billing.link.announce();
    billing.host.own = [{ event: "placed", isActive: false, revision: 2 }];
    await billing.link.announce();
    await until(() => !host.owes("billing", "placed"));
  },

  async "a replica starts, and a process on a copy of the store is refused"(join) {
    await join("billing");
    await join("billing");
    await assert.rejects(join(Object.assign(new RecordingHost("billing"), { database: "copy" })), { code: "conflict" });
  },

  async "an announced tombstone ends one subscription"(join) {
    const billing = await join("billing", ["placed", "paid"]);
    const { host } = await join("shop");
    billing.host.own = [{ event: "placed", isActive: false, revision: 2 }, ...billing.host.own.slice(1)];
    await billing.link.announce();
    await until(() => !host.owes("billing", "placed"));
    assert.equal(host.owes("billing", "paid"), true);
  },

  async "messages arrive in order, byte for byte, with their origin and TTL, at their destination only"(join) {
    const [billing, shipping, shop] = [await join("billing"), await join("shipping"), await join("shop")];
    const batch = [message("a"), { ...message("b"), ttlMs: 2 ** 40 }, { ...message("a"), event: "paid" }];
    assert.deepEqual(await deliver(shop, "billing", batch), [undefined, undefined, undefined]);
    await until(() => billing.host.received.length === 3);
    for (const [index, sent] of batch.entries()) {
      const { origin, id, event, ttlMs, envelope = [] } = billing.host.received[index] ?? {};
      assert.deepEqual([origin, id, event, Buffer.from(envelope)], ["shop", sent.id, sent.event, sent.envelope]);
      assert.ok(sent.ttlMs === undefined ? ttlMs === undefined : Math.abs(sent.ttlMs - (ttlMs ?? 0)) < 60_000);
    }
    assert.deepEqual(shipping.host.received, []);
  },

  async "the largest batch arrives whole"(join) {
    const [billing, shop] = [await join("billing"), await join("shop")];
    const sizeOf = (n: number): number =>
      n === maxBatch.count - 1 ? shop.host.maxEnvelopeBytes : Math.floor(maxBatch.bytes / (maxBatch.count - 1));
    const batch = Array.from({ length: maxBatch.count }, (_, n) => message(String(n).padEnd(200, "x"), sizeOf(n)));
    assert.deepEqual(await deliver(shop, "billing", batch), Array(maxBatch.count).fill(undefined));
    await until(() => billing.host.received.length === maxBatch.count);
  },

  async "a rejection comes back by position, and spares a message with the same id"(join) {
    const [billing, shop] = [await join("billing"), await join("shop")];
    const receipt = await deliver(shop, "billing", [message("a"), message("a", 0), message("b")]);
    assert.deepEqual(receipt, [undefined, "The envelope is empty.", undefined]);
    assert.equal(billing.host.received.length, 2);
  },

  async "nothing is acked while the destination's store is away"(join) {
    const [billing, shop] = [await join("billing"), await join("shop")];
    billing.host.beforeReceive = () => assert.fail("The store is away.");
    assert.notEqual((await shop.link.send("billing", [message("a")], never)).kind, "answered");
    billing.host.beforeReceive = () => {};
    assert.deepEqual(await deliver(shop, "billing", [message("a")]), [undefined]);
  },

  async "a batch for an app with no instance is held, and goes through once there is one"(join) {
    const shop = await join("shop");
    assert.equal((await shop.link.send("billing", [message("a")], never)).kind, "held");
    const billing = await join("billing");
    await deliver(shop, "billing", [message("a")]);
    await until(() => billing.host.received.length === 1);
  },

  async "a send that is cancelled in flight ends at once, with its outcome unknown"(join) {
    const [billing, shop] = [await join("billing"), await join("shop")];
    const cancelling = new AbortController();
    billing.host.beforeReceive = () => new Promise(() => cancelling.abort());
    assert.equal((await shop.link.send("billing", [message("a")], cancelling.signal)).kind, "unknown");
  },

  async "draining lets a batch being received finish, takes no other, and leaves sending working"(join) {
    const [billing, shop] = [await join("billing"), await join("shop")];
    let release: (() => void) | undefined;
    billing.host.beforeReceive = () =>
      new Promise<void>((resolve) => {
        release = resolve;
      });
    const sending = shop.link.send("billing", [message("a")], never);
    const commit = await until(() => release);
    const draining = billing.link.drain(never);
    await until(async () => (await billing.link.readiness()).state === "not-ready");
    await deliver(billing, "shop", [message("b")]);
    commit();
    await draining;
    assert.equal((await sending).kind, "answered");
    assert.notEqual((await shop.link.send("billing", [message("c")], never)).kind, "answered");
    assert.equal(billing.host.received.length, 1);
  },

  async "a link that never started is not ready, and can be drained and closed"(_join, fixture) {
    const link = fixture.remote().link(new RecordingHost("shop"));
    assert.equal((await link.readiness()).state, "not-ready");
    await leave(link);
  },
};

function message(id: string, bytes = 64): RemoteMessage {
  return { id, event: "placed", ttlMs: undefined, envelope: randomBytes(bytes) };
}

function deliver({ link }: Joined, destination: string, batch: readonly RemoteMessage[]): Promise<Receipt> {
  return until(async () => {
    const result = await link.send(destination, batch, never);
    return result.kind === "answered" && result.receipt;
  });
}

async function leave(link: RemoteLink): Promise<void> {
  await link.drain(AbortSignal.abort());
  await link.close();
}
