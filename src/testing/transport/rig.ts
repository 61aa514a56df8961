import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import type { Event } from "../../contract/event.ts";
import type { AnyService } from "../../contract/service.ts";
import { ignore } from "../../flow/ignore.ts";
import { stderrLogger } from "../../flow/logger.ts";
import { pause } from "../../flow/waiting.ts";
import { type App, createApp } from "../../runtime/app/app.ts";
import type { Client } from "../../runtime/call/types.ts";
import type { HandlerContext } from "../../runtime/handler/context.ts";
import type { Publisher } from "../../runtime/publish/types.ts";
import type { Handlers, ServeSettings } from "../../runtime/serve/types.ts";
import type { SubscriberSettings } from "../../runtime/subscribe/settings.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { until } from "../scenario.ts";
import { type Contracts, contractsOf, type Desk, type Feed, type Note } from "./contracts.ts";

/** Makes the two sides of a transport. Where they are alike, both methods may return one value. */
export interface TransportFixture<Server extends Transport = Transport> {
  /** A transport for an app that serves or subscribes. A scenario may ask for several, and stops them in any order. */
  server(): Server | Promise<Server>;
  /** A transport for an app that calls or publishes. `server` is the latest one whose app has started. */
  client(server: Server): Transport | Promise<Transport>;
  /** Called once every app has stopped. */
  dispose?(): unknown;
}

export type Plays = Record<string, (rig: Rig) => Promise<void>>;
export type Topic = (semantics: Semantics) => Plays;

export interface Side {
  readonly app: App<"tenant">;
  readonly via: Transport;
}

export interface Subscription extends Partial<Omit<SubscriberSettings, "via" | "transactional">> {
  /** Subscribers with the same one are replicas. */
  readonly app?: string;
  readonly event?: Event<Note, Note>;
}

export interface Subscriber extends Side {
  /** The `n` of each attempt, as it began. */
  readonly began: number[];
  /** The `n` of each attempt that succeeded. */
  readonly handled: number[];
}

/** Scenarios fail handlers on purpose, so only what a transport itself logs is shown. */
const logger = {
  ...stderrLogger,
  error: (fields: Record<string, unknown>, message: string): void =>
    message.startsWith("A handler failed") ? undefined : stderrLogger.error(fields, message),
};

/** The apps of one scenario. */
export class Rig {
  readonly contracts: Contracts;
  /** Resolves on `release()`. Handlers wait on it to stay busy. */
  readonly released: Promise<void>;
  release: () => void = ignore;
  /** What its apps have logged at `warn`. */
  readonly warnings: string[] = [];
  readonly #fixture: TransportFixture;
  readonly #semantics: Semantics;
  readonly #timeoutMs: number;
  readonly #id = randomBytes(6).toString("hex");
  readonly #apps: App<"tenant">[] = [];
  #latestServer: Transport | undefined;

  constructor(fixture: TransportFixture, semantics: Semantics, timeoutMs: number) {
    this.#fixture = fixture;
    this.#semantics = semantics;
    this.#timeoutMs = timeoutMs;
    this.contracts = contractsOf(this.#id, semantics.partitioning);
    this.released = new Promise((resolve) => {
      this.release = resolve;
    });
  }

  /** Starts an app on the serving side. */
  async server(register: (side: Side) => void, name = "server"): Promise<Side> {
    const side = this.#side(name, await this.#fixture.server());
    register(side);
    await side.app.start();
    this.#latestServer = side.via;
    return side;
  }

  serveDesk(ask: Handlers<Desk, unknown, "tenant">["ask"], settings: ServeSettings = {}): Promise<Side> {
    return this.server(({ app, via }) =>
      app.serve(this.contracts.desk, { ask, ping: ignore }, { via, trustContext: true, ...settings }),
    );
  }

  /** Serves the desk, and gives a client of it. */
  async desk(ask: Handlers<Desk, unknown, "tenant">["ask"], settings?: ServeSettings): Promise<Side & Client<Desk>> {
    await this.serveDesk(ask, settings);
    return this.client(this.contracts.desk);
  }

  /** Serves a desk that answers only on `release()`. `began` has each call as its handler starts. */
  async serveHeld(settings?: ServeSettings): Promise<Side & { began: { n: number; signal: AbortSignal }[] }> {
    const began: { n: number; signal: AbortSignal }[] = [];
    const side = await this.serveDesk((note, { signal }) => {
      began.push({ n: note.n, signal });
      return this.released.then(() => note);
    }, settings);
    return { ...side, began };
  }

  serveFeed(watch: Handlers<Feed, unknown, "tenant">["watch"], settings: ServeSettings = {}): Promise<Side> {
    return this.server(({ app, via }) =>
      app.serve(this.contracts.feed, { watch }, { via, trustContext: true, ...settings }),
    );
  }

  async subscriber(
    { app: name, event = this.contracts.noted, ...settings }: Subscription = {},
    handler: (note: Note, ctx: HandlerContext<"tenant">) => unknown = ignore,
  ): Promise<Subscriber> {
    const began: number[] = [];
    const handled: number[] = [];
    const record = async (note: Note, ctx: HandlerContext<"tenant">): Promise<void> => {
      began.push(note.n);
      await handler(note, ctx);
      handled.push(note.n);
    };
    const side = await this.server(
      ({ app, via }) => app.subscribe(event, record, { via, trustContext: true, ...settings } as never),
      name,
    );
    return { ...side, began, handled };
  }

  client<S extends AnyService>(contract: S): Promise<Side & Client<S>> {
    return this.#sender(({ app, via }) => app.client(contract, { via, timeoutMs: this.#timeoutMs } as never));
  }

  publisher(event = this.contracts.noted, timeoutMs = this.#timeoutMs): Promise<Side & Publisher<Note>> {
    return this.#sender(({ app, via }) => app.publisher(event, { via, timeoutMs }));
  }

  until<T>(condition: () => T | Promise<T>): Promise<Exclude<T, false | null | undefined>> {
    return until(condition, this.#timeoutMs);
  }

  /** Gives what must not happen a chance to. A slow machine can hide a fault here, but cannot invent one. */
  linger(): Promise<void> {
    return pause(250);
  }

  /** Waits for the condition, and then lingers. */
  async settled(condition: () => unknown): Promise<void> {
    await this.until(condition);
    await this.linger();
  }

  async dispose(): Promise<void> {
    this.release();
    await Promise.all(this.#apps.map((app) => app.stop({ timeoutMs: 1000 })));
    await this.#fixture.dispose?.();
  }

  async #sender<Methods>(register: (side: Side) => Methods): Promise<Side & Methods> {
    assert.ok(this.#latestServer, "A scenario starts a server first.");
    const side = this.#side("client", await this.#fixture.client(this.#latestServer));
    const methods = register(side);
    await side.app.start();
    return { ...side, ...methods };
  }

  #side(name: string, via: Transport): Side {
    assert.deepEqual({ ...via.semantics }, { ...this.#semantics }, "The suite was given other semantics.");
    const warn = (_: unknown, message: string): void => void this.warnings.push(message);
    const app = createApp({ name: `${name}-${this.#id}`, logger: { ...logger, warn }, context: ["tenant"] });
    this.#apps.push(app);
    return { app, via };
  }
}

/** Resolves when the signal aborts. */
export function aborted(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => (signal.aborted ? resolve(undefined) : signal.addEventListener("abort", resolve)));
}

/** The code that some work fails with, or "ok". It never rejects, so it may be awaited late. */
export function codeOf(work: Promise<unknown>): Promise<string> {
  return work.then(
    () => "ok",
    (error) => String(error?.code ?? error),
  );
}
