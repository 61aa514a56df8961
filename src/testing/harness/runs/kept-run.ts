import { turnNameOf } from "../../../contract/event.ts";
import { toMessage } from "../../../durable/inbox/handling/handling.ts";
import type { NewRun } from "../../../durable/ports/runs.ts";
import { deathOf, newRunOf } from "../../../durable/runs/messages.ts";
import { byNumber } from "../../../durable/stores/runs.ts";
import { plainDispatch } from "../../../runtime/publish/dispatch-options.ts";
import {
  type Ending,
  type KeptEvent,
  type Pause,
  type RunChange,
  type RunKey,
  type RunNews,
  type RunRecord,
  type RunState,
  type Started,
  type StepRecord,
  turnKeyOf,
} from "../../../transports/port/runs.ts";
import { type GivenUp, type HarnessDeadLetters, rowOf } from "../dead-letters.ts";
import type { Sent } from "../delivery.ts";
import type { Exchange } from "../exchange.ts";

/** An awaited event. It stays once it is taken, so that a repeat is known. */
export interface Mail {
  readonly event: KeptEvent;
  isTaken: boolean;
  /** These two count only while there is no run. */
  readonly expiresAt: number;
  readonly onUnclaimed: () => void;
}

export interface Place {
  readonly app: string;
  readonly key: RunKey;
  /** By receipt, earliest first. */
  readonly mail: ReadonlyMap<string, Mail>;
  readonly exchange: Exchange;
  readonly deadLetters: HarnessDeadLetters;
}

/** One run, under the rules of a store's `Runs` and on the harness's clock. */
export class KeptRun {
  readonly facts: NewRun;
  state: RunState = "running";
  /** The token of the turn that holds it. */
  holder: object | undefined;
  /** Settles once each transaction step so far has been recorded or has rolled back. */
  transacted: Promise<unknown> = Promise.resolve();
  readonly #place: Place;
  readonly #start: Sent;
  readonly #turn: Sent;
  readonly #startedAt: number;
  readonly #steps = new Map<string, StepRecord>();
  #news = { news: 0, isCancelRequested: false };
  /** The latest. Only its timer counts. */
  #pause: Pause | undefined;
  #end: { readonly ending: Ending; readonly at: number; readonly letter: GivenUp | undefined } | undefined;

  constructor(place: Place, start: Sent) {
    const { app, key, exchange } = place;
    this.#place = place;
    this.#start = start;
    this.#startedAt = exchange.time;
    this.facts = newRunOf(key, rowOf(start), start.message);
    const { messageId: id, envelope } = this.facts;
    const message = toMessage({ id, envelope, event: turnNameOf(key.workflow), key: turnKeyOf(key.id) });
    const dispatch = { ...plainDispatch, priority: start.dispatch.priority };
    this.#turn = { origin: app, purpose: "event", pool: `${app}.${key.workflow}`, message, dispatch };
    this.#wake();
  }

  get news(): RunNews {
    return this.#news;
  }

  get steps(): StepRecord[] {
    return Array.from(this.#steps.values(), copyOf).sort(byNumber);
  }

  get isLive(): boolean {
    return this.#end === undefined;
  }

  get isExpired(): boolean {
    const { exchange, deadLetters } = this.#place;
    const end = this.#end;
    return end !== undefined && end.at + end.ending.keepMs <= exchange.time && !deadLetters.has(end.letter);
  }

  read(): RunRecord {
    const pause = this.state === "waiting" ? this.#pause : undefined;
    const { result, error } = this.#end === undefined ? {} : copyOf(this.#end.ending);
    return {
      ...{ ...this.#place.key, state: this.state, messageId: this.facts.messageId, steps: this.steps, result, error },
      ...{ startedAt: this.#startedAt, endedAt: this.#end?.at, wakeAt: pause?.wakeAt, awaiting: pause?.awaiting ?? [] },
      isCancelRequested: this.#news.isCancelRequested,
    };
  }

  /** Takes another start for its id. */
  restart(start: Sent): Started {
    const { messageId, source } = newRunOf(this.#place.key, rowOf(start), start.message);
    if (messageId !== this.facts.messageId || source !== this.facts.source) return "dropped";
    if (this.state !== "failed" || this.#place.deadLetters.has(this.#end?.letter)) return "repeated";
    for (const name of this.#end?.ending.clears ?? []) this.#steps.delete(name);
    this.#end = undefined;
    this.#wake();
    return "resumed";
  }

  /** An event has been put in its mail. */
  hear(event: string): void {
    this.#news = { ...this.#news, news: this.#news.news + 1 };
    if (this.state === "waiting" && this.#pause?.awaiting.includes(event)) this.#wake();
  }

  cancel(): boolean {
    if (!this.isLive) return false;
    this.#news = { news: this.#news.news + 1, isCancelRequested: true };
    this.#wake();
    return true;
  }

  record(holder: object, { steps, taken, peek, pause, ending }: RunChange): RunNews | undefined {
    const isOver = ({ name }: StepRecord): boolean => (this.#steps.get(name)?.state ?? "waiting") !== "waiting";
    if (holder !== this.holder || steps.some(isOver)) return undefined;
    for (const step of steps) this.#steps.set(step.name, copyOf(step));
    const { mail } = this.#place;
    if (taken !== undefined) (mail.get(taken) as Mail).isTaken = true;
    if (pause?.news === this.#news.news) this.#rest(pause);
    if (ending !== undefined) this.#finish(ending);
    const first = peek && [...mail.values()].find(({ isTaken, event }) => !isTaken && peek.includes(event.event));
    return { ...this.#news, event: first?.event };
  }

  #wake(): void {
    this.state = "running";
    this.#place.exchange.send(this.#turn);
  }

  #rest(pause: Pause): void {
    [this.state, this.holder, this.#pause] = ["waiting", undefined, pause];
    if (pause.wakeAt === undefined) return;
    const { exchange } = this.#place;
    const dispatch = { ...this.#turn.dispatch, delayMs: pause.wakeAt - exchange.time };
    exchange.send({ ...this.#turn, dispatch, take: async () => this.#pause === pause });
  }

  #finish(ending: Ending): void {
    const { app, key, exchange, deadLetters } = this.#place;
    [this.state, this.holder, this.#pause] = [ending.state, undefined, undefined];
    const death =
      ending.state === "failed" ? deathOf(key, rowOf(this.#turn), this.facts.source, ending.error) : undefined;
    const member = { app, consumer: { group: key.workflow, pool: this.#turn.pool } };
    const letter = death && deadLetters.bury({ ...death.letter, sent: this.#start, member, isUnknown: false });
    this.#end = { ending, at: exchange.time, letter };
  }
}

/** A codec may give views of a result's bytes, and what the function does to those must not reach the record. */
function copyOf<Whole extends StepRecord | Ending>(whole: Whole): Whole {
  const { result } = whole;
  return { ...whole, result: result && { ...result, body: Buffer.from(result.body) } };
}
