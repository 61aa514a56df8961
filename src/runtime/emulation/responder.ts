import { json } from "../../codec/json.ts";
import { quote } from "../../contract/errors.ts";
import { maxTimerMs } from "../../contract/numbers.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { InFlight } from "../../flow/in-flight.ts";
import type { Logger } from "../../flow/logger.ts";
import { done, isThenable } from "../../flow/maybe.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import { type Incoming, type Reply, type Route, type Served, serviceChannel } from "../../transports/port/calls.ts";
import {
  type Attempt,
  alreadyHandled,
  type Consumer,
  handled,
  hopeless,
  type Outcome,
  once,
} from "../../transports/port/consumer.ts";
import { frameHeaders } from "../../transports/port/frames.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import { otherKindError, type WireError } from "../../transports/port/wire-error.ts";
import { addressIn, type Frame, type Port } from "./frames.ts";
import { Producer } from "./producer.ts";

const outlived = { ...hopeless("The handler has outlived its call."), isUncertain: true };

/** The server's half: takes requests from each service's channel, and answers them. */
export class Responder {
  readonly #port: Port;
  readonly #logger: Logger;
  readonly #redelivers: boolean;
  readonly #producers = new Map<string, Producer>();
  /** The replies that are on their way out. */
  readonly #unsent = new InFlight<Promise<void>, true>();

  constructor(port: Port, logger: Logger, { delivery }: Semantics) {
    this.#port = port;
    this.#logger = logger;
    this.#redelivers = delivery === "at-least-once";
  }

  /** A handler's failure is an answer, so a request is delivered again only if its server was interrupted. */
  consumerOf({ name, routes, concurrency, isOrdered }: Served): Consumer {
    const byName = new Map(routes.map((route) => [route.operation.name, route]));
    return {
      purpose: "request",
      channel: serviceChannel(name),
      group: name,
      pool: serviceChannel(name),
      concurrency,
      retry: once,
      timeoutMs: maxTimerMs,
      isOrdered,
      isTransactional: false,
      attempt: (attempt) => this.#answer(name, byName, attempt),
    };
  }

  take(requestId: string, frame: Frame): void {
    this.#producers.get(requestId)?.take(frame);
  }

  cutOff(cause: unknown): void {
    for (const producer of this.#producers.values()) producer.cutOff(cause);
  }

  /** It is called once no more requests can come. */
  async drain(deadline: AbortSignal): Promise<void> {
    const producers = [...this.#producers.values()];
    if (await finishesBefore(Promise.all(producers.map(({ ended }) => ended)), deadline)) return;
    for (const { cancellation } of producers) cancellation.cancel(deadline.reason);
  }

  /** Gives the last frames of cancelled calls and streams their chance to leave. */
  async close(deadline: AbortSignal): Promise<void> {
    await this.drain(AbortSignal.abort(deadline.reason));
    await this.drain(deadline);
    await finishesBefore(this.#unsent.emptied(), deadline);
  }

  #answer(service: string, routes: ReadonlyMap<string, Route>, attempt: Attempt): Promise<Outcome> {
    const { message, number, cancellation } = attempt;
    const { id, headers, contentType, body } = message;
    const to = addressIn(message);
    if (to === undefined) {
      const reason = `A request to "${service}" has no usable ${frameHeaders.replyTo} header.`;
      this.#logger.warn({ messageId: id }, reason);
      return Promise.resolve(hopeless(reason));
    }
    const name = headers[frameHeaders.operation] ?? "";
    const route = routes.get(name);
    if (route === undefined) {
      const error = { code: "not_found", message: `Service "${service}" has no operation ${quote(name)}.` };
      return this.#reply(to, attempt, { error });
    }
    const error = obstacleTo(route, headers, cancellation.isCancelled);
    if (error !== undefined) return this.#reply(to, attempt, { error });
    const incoming = { id, attempt: number, headers, contentType, body, timeoutMs: timeLeft(headers) };
    if (route.operation.kind === "call") return this.#call(route, incoming, to, attempt);
    // A stream's request is settled as it starts: its life must not hold up the requests behind it.
    if (this.#producers.has(id)) return alreadyHandled;
    const producer = new Producer(this.#port, to, id, route, incoming);
    this.#producers.set(id, producer);
    void producer.ended.then(() => this.#producers.delete(id));
    return alreadyHandled;
  }

  /** A call that times out is answered at once, but its attempt lasts as long as its handler, so that none passes it. */
  #call(route: Route, request: Omit<Incoming, "cancellation">, to: string, attempt: Attempt): Promise<Outcome> {
    const { id, attempt: number, headers, contentType, body, timeoutMs } = request;
    // A timeout cancels the handler's own, which leaves the attempt's to say that the transport can wait no longer.
    const cancellation = new Cancellation();
    let overrun: Promise<void> | undefined;
    const onOverrun = (ended: Promise<void>): void => {
      overrun = ended;
    };
    const reply = route.call({ id, attempt: number, headers, contentType, body, timeoutMs, cancellation, onOverrun });
    if (!isThenable(reply)) return this.#reply(to, attempt, reply);
    attempt.cancellation.onCancel((reason) => cancellation.cancel(reason));
    return Promise.resolve(reply).then((ready) => {
      const outcome = this.#reply(to, attempt, ready);
      if (overrun === undefined) return outcome;
      attempt.onTimeout?.(outlived);
      return finishesBefore(overrun, attempt.cancellation.signal).then(() => outcome);
    });
  }

  #reply(to: string, { message, cancellation }: Attempt, { error, body }: Reply): Promise<Outcome> {
    if (this.#redelivers && cancellation.isCancelled && error?.code === "unavailable")
      return Promise.resolve({ kind: "interrupted" });
    const { id: requestId, contentType } = message;
    const sent = this.#port.send(
      error === undefined
        ? { to, requestId, kind: "reply", contentType, body }
        : { to, requestId, kind: "error", body: json.encode(error) },
    );
    if (sent === done) return alreadyHandled;
    this.#unsent.set(sent, true);
    return new Promise((resolve) => {
      const end = (err?: unknown): void => {
        if (err !== undefined) this.#logger.debug({ messageId: requestId, err }, "A reply could not be sent.");
        this.#unsent.delete(sent);
        resolve(handled);
      };
      sent.then(() => end(), end);
      cancellation.onCancel(() => resolve(handled));
    });
  }
}

/** A stream that is too late to open has no time left, whatever the limit on all of it. */
function timeLeft(headers: Headers): number | undefined {
  const { [frameHeaders.openDeadline]: openDeadline, [frameHeaders.deadline]: deadline } = headers;
  if (openDeadline !== undefined && Number(openDeadline) <= Date.now()) return 0;
  return deadline === undefined ? undefined : Number(deadline) - Date.now();
}

function obstacleTo({ operation }: Route, headers: Headers, isStopped: boolean): WireError | undefined {
  if (isStopped) return { code: "unavailable", message: `The server stopped, so "${operation.fullName}" was not run.` };
  const expected = headers[frameHeaders.caller] ?? operation.kind;
  return expected === operation.kind ? undefined : otherKindError(operation, expected);
}
