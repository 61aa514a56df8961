import { randomBytes } from "node:crypto";
import type { WorkStage } from "../../../ports/store.ts";
import { withInstalledNames } from "../functions/index.ts";
import { answerMs, type Connections, type Values } from "./connections.ts";

export type Listener = (stage: WorkStage, lane?: string, event?: string) => void;

export interface Enrolment {
  readonly appId: number;
  readonly storeId: string;
  readonly database: string;
}

interface CallOptions {
  readonly ms?: number;
  readonly via?: Connections;
  /** For a statement whose plan is the same whatever its values: the name under which it may stay prepared. */
  readonly name?: string;
}

/** One app's use of a database. */
export class Session {
  readonly app: string;
  /** The schema's name, as SQL. */
  readonly schema: string;
  readonly enrolment: Enrolment;
  readonly channel: string;
  /** Marks this session's notifications, which it has already acted on. */
  readonly sender = randomBytes(6).toString("hex");
  /** SQL that sends a transaction's wakes to other processes, and gives them for `wake`. */
  readonly announce: string;
  listener: Listener | undefined;
  /** No pooler is in the way, so a statement can stay prepared. It is false until that is known. */
  isDirect = false;
  /** Numbers the calls that claim or release, so that a release can fence the claims before it. */
  calls = 0;
  readonly #connections: Connections;
  /** The statements that have names, written out. */
  readonly #written = new Map<string, string>();

  constructor(app: string, schema: string, enrolment: Enrolment, connections: Connections) {
    this.app = app;
    this.schema = schema;
    this.enrolment = enrolment;
    this.channel = `wirepact_${enrolment.storeId.replaceAll("-", "")}`;
    this.announce = `wirepact.announce('${this.channel}', '${this.sender}')`;
    this.#connections = connections;
  }

  /** Writes out a statement in which `wirepact.` stands for the schema, and functions have their plain names. */
  sqlOf(text: string): string {
    return withInstalledNames(text).replaceAll("wirepact.", `${this.schema}.`);
  }

  /** Runs such a statement, in which `$1` is the app. */
  query(
    text: string,
    values: unknown[] = [],
    { ms = answerMs, via = this.#connections, name }: CallOptions = {},
  ): Promise<Values[]> {
    const sql = name === undefined ? this.sqlOf(text) : (this.#written.get(text) ?? this.#write(text));
    return via.query(sql, [this.enrolment.appId, ...values], ms, this.isDirect ? name : undefined);
  }

  /** The rows of one of the schema's functions, whose first argument is the app. */
  rows(name: string, values: unknown[] = []): Promise<Values[]> {
    return this.query(`SELECT * FROM ${callOf(name, values)}`, values, { name });
  }

  /** The one row of a function that may make work, whose wakes then reach every process. */
  async call(name: string, values: unknown[], options?: CallOptions): Promise<Values> {
    const text = `SELECT f.*, ${this.announce} FROM ${callOf(name, values)} f`;
    const [row = []] = await this.query(text, values, { ...options, name });
    this.wake(row.at(-1) ?? "");
    return row;
  }

  /** The same, for a function that has no result. */
  async perform(name: string, values: unknown[], options?: CallOptions): Promise<void> {
    await this.call(name, values, options);
  }

  /**
   * Numbers a call that must take effect, and repeats it while it gives `undefined` for having been fenced. An
   * instance's lanes share one fence, so a release in another lane may overtake a call that nobody has given up.
   */
  async pastFence<Result>(call: (number: number) => Promise<Result | undefined>): Promise<Result> {
    for (;;) {
      const result = await call(++this.calls);
      if (result !== undefined) return result;
    }
  }

  /** Takes wakes as the `wake` function writes them. */
  wake(lines: string): void {
    for (const line of lines.split("\n")) {
      const [stage, lane, event] = line.split("\t");
      if (stage === "outbox" || stage === "delivery" || stage === "inbox") this.listener?.(stage, lane, event);
    }
  }

  #write(text: string): string {
    const sql = this.sqlOf(text);
    this.#written.set(text, sql);
    return sql;
  }
}

function callOf(name: string, values: readonly unknown[]): string {
  return `wirepact.${name}($1${values.map((_, index) => `, $${index + 2}`).join("")})`;
}

/** A key for an advisory lock that nobody else uses. */
export function newLock(): string {
  return String(randomBytes(8).readBigUInt64BE() >> 1n);
}
