import { Fifo } from "../../../flow/fifo.ts";
import { pause } from "../../../flow/waiting.ts";
import { maxBatch } from "../../ports/remote.ts";
import type { Outgoing } from "../../ports/rows.ts";
import type { Outbox } from "../../ports/store.ts";
import type { Commits } from "./connection/commits.ts";
import { answerMs } from "./connection/connections.ts";
import type { Session } from "./connection/session.ts";
import type { Join } from "./joining.ts";
import { bundleBytes, numberOf, packBundles } from "./packing.ts";

/** After a partial batch of several, the relay waits for more, so that each stage's commit carries many. */
const linger = { perMessageMs: 4, maxMs: 40 };
const maxBytes = 4 * maxBatch.bytes;
const appendSql = "SELECT wirepact.append($1, $2)";

export function outboxOf(session: Session, join: Join, commits: Commits): Outbox {
  const appends = new Appends(session);
  // Prisma cannot read a column of type void.
  const publish = { before: session.sqlOf("SELECT wirepact.publish("), after: "::text) IS NULL" };
  let lingerUntil = 0;

  return {
    async append(messages, isRelaying = false, signal): Promise<void> {
      commits.isRelaying = isRelaying;
      if (messages.length > 0) await appends.add(messages, signal);
      commits.committed();
    },

    async appendIn(tx, messages, isRelaying = false): Promise<void> {
      if (messages.length === 0) return;
      commits.isRelaying = isRelaying;
      await join(tx, publish, packBundles(messages));
    },

    async relay(): Promise<number> {
      if (performance.now() < lingerUntil) await pause(lingerUntil - performance.now());
      const [moved, waitMs] = await session.call("relay", [maxBatch.count, maxBytes]);
      if (Number(moved) > 1 && Number(moved) < maxBatch.count) {
        lingerUntil = performance.now() + Math.min(linger.maxMs, Number(moved) * linger.perMessageMs);
      }
      return numberOf(waitMs) ?? Number.POSITIVE_INFINITY;
    },
  };
}

interface Append {
  readonly messages: readonly Outgoing[];
  readonly signal: AbortSignal | undefined;
  readonly askedAt: number;
  resolve(): void;
  reject(error: unknown): void;
}

/** Publishes that arrive during a commit share the next one, in the order of their calls. */
class Appends {
  readonly #session: Session;
  readonly #waiting = new Fifo<Append>();
  #isWriting = false;

  constructor(session: Session) {
    this.#session = session;
  }

  add(messages: readonly Outgoing[], signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ messages, signal, askedAt: performance.now(), resolve, reject });
      if (!this.#isWriting) void this.#write();
    });
  }

  async #write(): Promise<void> {
    this.#isWriting = true;
    while (this.#waiting.length > 0) {
      const batch: Append[] = [];
      for (let bytes = 0; bytes < maxBytes && this.#waiting.length > 0; ) {
        const append = this.#waiting.shift() as Append;
        batch.push(append);
        for (const { envelope } of append.messages) bytes += envelope.length;
      }
      try {
        const wanted = batch.flatMap(({ messages, signal }) => (signal?.aborted ? [] : messages));
        if (wanted.length > 0) await this.#session.query(appendSql, [bundleBytes(wanted)]);
        for (const { resolve } of batch) resolve();
      } catch (error) {
        const overdue = performance.now() - answerMs / 2;
        while ((this.#waiting.first?.askedAt ?? overdue) < overdue) batch.push(this.#waiting.shift() as Append);
        for (const { reject } of batch) reject(error);
      }
    }
    this.#isWriting = false;
  }
}
