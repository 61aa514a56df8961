import type { StepRecord } from "../transports/port/runs.ts";
import { bounds } from "./bounds.ts";
import { type Call, type Request, StepPromise } from "./call.ts";
import { misuse } from "./errors.ts";

/** An outcome's place in the order. Until it is stored, it holds back those behind it. */
export interface Place {
  readonly call: Call;
  readonly position: number;
  isStored: boolean;
}

/** A run's steps as one turn knows them, and the order in which their outcomes are given to the function. */
export class Journal {
  /** The function has been thrown a step's error, or a cancel. */
  hasThrown = false;
  /** Some step was cancelled, so the request has been met. */
  hasCancelled = false;
  readonly #records = new Map<string, StepRecord>();
  readonly #calls = new Map<string, Call>();
  /** By position. */
  readonly #line: Place[] = [];
  /**
   * The stored step that began last, other than those added behind the run. Until the function asks for it, the turn is
   * going over old ground.
   */
  readonly #frontier: string | undefined;
  #lastNumber = 0;
  #lastPosition = 0;
  #lastGiven = 0;
  /** The highest `after` of any step that has begun. */
  #passed = 0;
  #bytes = 0;
  #givenCount = 0;
  /** An outcome was given while another call was open, so a race may since have been won before it began. */
  #hasOverlapped = false;
  /** The first step that was asked for since an outcome was last given. */
  #fresh: Call | undefined;

  constructor(stored: readonly StepRecord[]) {
    let frontier: StepRecord | undefined;
    for (const record of stored) {
      this.#note(record);
      if (!record.isBehind && record.number > (frontier?.number ?? 0)) frontier = record;
    }
    this.#frontier = frontier?.name;
  }

  get size(): number {
    return this.#records.size;
  }

  get #isBehind(): boolean {
    return this.#frontier !== undefined && !this.#calls.has(this.#frontier);
  }

  /**
   * Whether a cancel leaves a call alone. A step that began after an error may be compensating. From one that a deploy
   * has left behind the run, an error would miss the `catch` that undoes the later steps.
   */
  shields({ work, isAfterError, record }: Call): boolean {
    return work !== undefined && (isAfterError || record.isBehind === true || this.#isBehind);
  }

  /** Matches a request to its stored step, or begins one. It throws a misuse. */
  open(request: Request, now: number): Call {
    const { name, kind } = request;
    if (this.#calls.has(name))
      throw misuse(name, "has a name that this run has used. Give each its own, such as with an index.");
    const record = this.#records.get(name) ?? this.#begin(request, now);
    if (record.kind !== kind) {
      throw misuse(name, `is stored as run.${record.kind}(), but is now run.${kind}(). Change it back, or rename it.`);
    }
    const call: Call = { record, isAfterError: this.hasThrown, promise: new StepPromise(), ...request };
    this.#calls.set(name, call);
    if (call.work !== undefined) this.#fresh ??= call;
    if (record.position !== undefined) this.#queue({ call, position: record.position, isStored: true });
    return call;
  }

  /** Gives a call's outcome the next position. The place must then be confirmed or withdrawn. */
  reserve(call: Call): Place {
    const place = { call, position: ++this.#lastPosition, isStored: false };
    this.#line.push(place);
    return place;
  }

  withdraw(place: Place | undefined): void {
    const index = place === undefined ? -1 : this.#line.lastIndexOf(place);
    if (index >= 0) this.#line.splice(index, 1);
  }

  confirm(call: Call, record: StepRecord, place?: Place): void {
    call.record = record;
    if (place !== undefined) place.isStored = true;
    this.#note(record);
  }

  /** The call whose outcome is next, if that can be given now. */
  take(mayThrow: () => boolean): Call | undefined {
    const [first] = this.#line;
    if (!first?.isStored) return undefined;
    const isError = first.call.record.state !== "done";
    if (isError && !mayThrow()) return undefined;
    this.#line.shift();
    this.hasThrown ||= isError;
    this.#fresh = undefined;
    this.#givenCount++;
    this.#hasOverlapped ||= this.#calls.size > this.#givenCount;
    this.#lastGiven = Math.max(this.#lastGiven, first.position);
    return first.call;
  }

  /** A race's loser has seen another outcome given. A step that has not is awaited only by code that nothing awaits. */
  unawaited(): Call | undefined {
    for (const call of this.#calls.values()) if (call.work !== undefined && !call.promise.isAwaited) return call;
    return this.#hasOverlapped ? undefined : this.#fresh;
  }

  /** The steps that have begun and not ended, in this turn or an earlier one. */
  unfinished(): StepRecord[] {
    return [...this.#records.values()].filter(({ state }) => state === "waiting");
  }

  /** The failed steps after which no step began. Nothing has compensated for them, so they may run again. */
  clearable(): string[] {
    const failed = [...this.#records.values()].filter(({ state }) => state === "failed");
    return failed.filter(({ position = 0 }) => position > this.#passed).map(({ name }) => name);
  }

  #begin({ name, kind, work, waitMs }: Request, now: number): StepRecord {
    const remedy = "Split the work over several runs.";
    if (this.#records.size >= bounds.steps) {
      throw misuse(name, `is past the limit of ${bounds.steps} steps in a run. ${remedy}`, "too_large");
    }
    if (this.#bytes > bounds.runBytes) {
      const fault = `cannot begin, since the results of the run's steps take over ${bounds.runBytes} bytes.`;
      throw misuse(name, `${fault} ${remedy}`, "too_large");
    }
    const record: StepRecord = {
      name,
      kind,
      state: "waiting",
      number: this.#lastNumber + 1,
      after: this.#lastGiven,
      isBehind: (work !== undefined && this.#isBehind) || undefined,
      attempts: 0,
      startedAt: now,
      wakeAt: waitMs === undefined ? undefined : now + waitMs,
    };
    this.#note(record);
    return record;
  }

  #note(record: StepRecord): void {
    this.#records.set(record.name, record);
    this.#lastNumber = Math.max(this.#lastNumber, record.number);
    this.#lastPosition = Math.max(this.#lastPosition, record.position ?? 0);
    this.#passed = Math.max(this.#passed, record.after);
    this.#bytes += record.result?.body.length ?? 0;
    this.hasCancelled ||= record.state === "cancelled";
  }

  #queue(place: Place): void {
    this.#line.splice(this.#line.findLastIndex(({ position }) => position < place.position) + 1, 0, place);
  }
}
