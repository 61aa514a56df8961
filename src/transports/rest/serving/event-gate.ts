import { WirepactError } from "../../../contract/errors.ts";
import { brand } from "../../../contract/kinds.ts";
import { readVersion } from "../../../contract/versions.ts";
import type { Admissions } from "../../../flow/admissions.ts";
import { newId } from "../../../flow/ids.ts";
import { Semaphore } from "../../../flow/semaphore.ts";
import type { Incoming, Reply } from "../../port/calls.ts";
import type { Consumer, Outcome } from "../../port/consumer.ts";
import { internalError, type WireError } from "../../port/wire-error.ts";

const defaultConcurrency = 10_000;
const maxWaiting = 10_000;

/** Runs posted events through their one handler, no more at once than its `concurrency`. */
export class EventGate {
  readonly channel: string;
  readonly operation = undefined;
  readonly #consumer: Consumer;
  readonly #places: Semaphore;
  readonly #admissions: Admissions;

  constructor(consumer: Consumer, admissions: Admissions) {
    this.#admissions = admissions;
    this.channel = consumer.channel;
    this.#consumer = consumer;
    this.#places = new Semaphore(consumer.concurrency ?? defaultConcurrency);
  }

  /** The schema of a body that came with this version header. */
  schemaOf(header: string | undefined): Consumer["schema"] {
    const { schema, versions } = this.#consumer;
    return versions?.previous.get(readVersion(header) ?? 0)?.schema ?? schema;
  }

  async call(incoming: Incoming): Promise<Reply> {
    const { id = newId(), headers, contentType, body, timeoutMs, cancellation, assemble } = incoming;
    const { channel } = this;
    if (timeoutMs === 0) return failure("timeout", `The deadline had passed, so "${channel}" was not handled.`);
    if (this.#places.waiting >= maxWaiting) {
      return failure("unavailable", `${maxWaiting} of "${channel}" are waiting. Raise the subscription's concurrency.`);
    }
    const admissions = this.#admissions;
    const admission = admissions.admit(body);
    if (admission === undefined) return { error: admissions.refusalOf(channel) };
    if (!(await this.#places.acquire(cancellation))) {
      admissions.release(admission);
      return this.#replyTo({ kind: "interrupted" });
    }
    let refusal: WireError | undefined;
    const onDecoded = (value: unknown): void => {
      if (admissions.admitValue(admission, body, value)) return;
      refusal = admissions.refusalOf(channel);
      throw new WirepactError("unavailable", refusal.message);
    };
    const message = { id, channel, key: undefined, headers, contentType, body };
    // The sender hears of a timeout at once, and may leave, while the handler keeps its place until it ends.
    const outcome = await new Promise<Outcome>((answer) => {
      let overrun: Promise<void> | undefined;
      const onOverrun = (ended: Promise<void>): void => {
        overrun = ended;
      };
      const onTimeout = (timeout: Outcome): void => {
        incoming.onOverrun?.(left);
        answer(timeout);
      };
      const hooks = { assemble, onTimeout, onOverrun, onDecoded };
      const attempt = this.#consumer.attempt({ message, number: 1, cancellation, ...hooks });
      const left: Promise<void> = attempt.then(async (ending) => {
        if (ending.kind === "interrupted") incoming.onOverrun?.(left);
        answer(ending);
        if (overrun !== undefined) await overrun;
        admissions.release(admission);
        this.#places.leave();
      });
    });
    return refusal === undefined ? this.#replyTo(outcome) : { error: refusal };
  }

  #replyTo(outcome: Outcome): Reply {
    if (outcome.kind === "handled") return { error: undefined, body: "" };
    if (outcome.kind === "interrupted") return failure("unavailable", `The handler of "${this.channel}" was stopped.`);
    if (outcome.isUncertain) return failure("timeout", `The handler of "${this.channel}" passed its timeoutMs.`);
    return { error: outcome.refusal ?? internalError };
  }
}

export const isEventGate = brand("EventGate", EventGate);

function failure(code: "timeout" | "unavailable", message: string): Reply {
  return { error: { code, message } };
}
