import { messageOf } from "../../contract/errors.ts";
import type { Status } from "../../durable/ports/reports.ts";
import { pause } from "../../flow/waiting.ts";
import type { Database, StoredApp } from "../system/database.ts";
import { waitingIn } from "../system/reading.ts";
import type { AppState, Flow, Sample } from "./page/protocol.ts";

const historyMs = 15 * 60_000;
const rateWindowMs = 5000;
const maxRateRows = 1_000_000;
/** An idle system has a picture too, drawn from what its apps received before the dashboard started. */
const past = { withinMs: 30 * 86_400_000, limit: 100_000 };
const maxFlows = 1000;
/** A look is work for the database, so the rest after it is at least this many times as long. */
export const restFactor = 4;
const noticeMs = 10 * 60_000;

/** Samples the apps of one database, and remembers their recent past. */
export class Watch {
  failure: string | undefined;
  readonly database: Database;
  readonly #name: string;
  #apps = new Map<string, Watched>();
  #generation = 0;
  #replacedAt: Date | undefined;
  #samples = 0;

  /** `name` sets its apps' keys apart from those of other watches. */
  constructor(database: Database, name: string) {
    this.database = database;
    this.#name = name;
  }

  get apps(): AppState[] {
    return [...this.#apps].map(([key, { flows, ...facts }]) => ({
      ...{ key, database: this.database.address.label, ...facts },
      isStale: this.failure !== undefined,
      flows: [...flows.values()],
    }));
  }

  get notice(): string | undefined {
    if (this.#replacedAt === undefined || Date.now() - this.#replacedAt.getTime() > noticeMs) return undefined;
    const remedy = "An app that still has the old file open must be restarted.";
    const { label } = this.database.address;
    return `${label} was replaced at ${this.#replacedAt.toISOString()}, and the page shows the new file. ${remedy}`;
  }

  has(appKey: string): boolean {
    return appKey.startsWith(`${this.#name}/`);
  }

  keyOf({ app }: StoredApp): string {
    return `${this.#name}/${app}`;
  }

  failureOf(error: unknown): string {
    const { label } = this.database.address;
    return messageOf(error).startsWith(label) ? messageOf(error) : `${label}: ${messageOf(error)}`;
  }

  sample(): Promise<void> {
    const number = ++this.#samples;
    return this.database.visit(async (members) => {
      if (this.database.generation !== this.#generation) {
        this.#generation = this.database.generation;
        this.#replacedAt = new Date();
        this.#apps.clear();
      }
      const apps = new Map<string, Watched>();
      for (const member of members) apps.set(this.keyOf(member), await this.#sampleApp(member));
      // A sample that began before a change must not replace one that began after it.
      if (number === this.#samples) this.#apps = apps;
      this.failure = undefined;
    });
  }

  async run(intervalMs: number, signal: AbortSignal): Promise<void> {
    for (let tookMs = 0; ; ) {
      await pause(Math.max(intervalMs, tookMs * (this.failure === undefined ? restFactor : 1)), signal);
      if (signal.aborted) return;
      const startedAt = performance.now();
      await this.sample().catch((error: unknown) => (this.failure = this.failureOf(error)));
      tookMs = performance.now() - startedAt;
    }
  }

  async #sampleApp(member: StoredApp): Promise<Watched> {
    const known = this.#apps.get(this.keyOf(member));
    const earlier = known === undefined ? await member.operator.traffic(past) : [...known.flows.values()];
    const status = await member.operator.status();
    const [newest] = status.deadLetters === 0 ? [] : (await member.operator.deadLetters.list({ limit: 1 })).items;
    const lately = await member.operator.traffic({ withinMs: rateWindowMs, limit: maxRateRows });
    const rates = lately.map(({ origin, event, count }) => ({
      origin,
      event,
      perSecond: (count * 1000) / rateWindowMs,
    }));
    const all = [...earlier.slice(-maxFlows).map(({ origin, event }) => ({ origin, event, perSecond: 0 })), ...rates];
    const at = Date.now();
    const sample = {
      at,
      waiting: waitingIn(status),
      receivedPerSecond: rates.reduce((sum, { perSecond }) => sum + perSecond, 0),
    };
    return {
      status,
      newestDead: newest?.id,
      flows: new Map(all.map((flow) => [`${flow.origin} ${flow.event}`, flow])),
      history: [...(known?.history ?? []).filter((old) => old.at > at - historyMs), sample],
    };
  }
}

interface Watched {
  readonly status: Status;
  readonly newestDead: string | undefined;
  readonly flows: ReadonlyMap<string, Flow>;
  readonly history: readonly Sample[];
}
