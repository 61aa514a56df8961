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
/** Counting a large backlog is work for the database, so the rest after it is at least this many times as long. */
const restFactor = 4;
const roundsPerSurvey = 5;

/** Samples the apps of one database, and remembers their recent past. */
export class Watch {
  failure: string | undefined;
  readonly #database: Database;
  readonly #name: string;
  readonly #apps = new Map<string, Watched>();
  #members: readonly StoredApp[] = [];

  /** `name` sets its apps' keys apart from those of other watches. */
  constructor(database: Database, name: string) {
    this.#database = database;
    this.#name = name;
  }

  get apps(): AppState[] {
    return [...this.#apps].map(([key, { member, status, flows, history }]) => ({
      ...{ key, database: member.database, status, history },
      isStale: this.failure !== undefined,
      flows: [...flows.values()],
    }));
  }

  get members(): [key: string, member: StoredApp][] {
    return [...this.#apps].map(([key, { member }]) => [key, member]);
  }

  /** With `mustSurvey`, it first looks for apps that have started since. */
  async sample(mustSurvey: boolean): Promise<void> {
    if (mustSurvey) this.#members = await this.#database.members();
    for (const member of this.#members) await this.#sampleApp(member);
    this.failure = undefined;
  }

  async run(intervalMs: number, signal: AbortSignal): Promise<void> {
    for (let round = 1, tookMs = 0; ; round++) {
      await pause(Math.max(intervalMs, tookMs * (this.failure === undefined ? restFactor : 1)), signal);
      if (signal.aborted) return;
      const startedAt = performance.now();
      await this.sample(this.failure !== undefined || round % roundsPerSurvey === 0).catch((error: unknown) => {
        const { label } = this.#database.address;
        this.failure = messageOf(error).startsWith(label) ? messageOf(error) : `${label}: ${messageOf(error)}`;
      });
      tookMs = performance.now() - startedAt;
    }
  }

  async #sampleApp(member: StoredApp): Promise<void> {
    const key = `${this.#name}/${member.app}`;
    const known = this.#apps.get(key);
    const earlier = known === undefined ? await member.operator.traffic(past) : [...known.flows.values()];
    const status = await member.operator.status({ exact: true });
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
    this.#apps.set(key, {
      ...{ member, status },
      flows: new Map(all.map((flow) => [`${flow.origin} ${flow.event}`, flow])),
      history: [...(known?.history ?? []).filter((old) => old.at > at - historyMs), sample],
    });
  }
}

interface Watched {
  readonly member: StoredApp;
  readonly status: Status;
  readonly flows: ReadonlyMap<string, Flow>;
  readonly history: readonly Sample[];
}
