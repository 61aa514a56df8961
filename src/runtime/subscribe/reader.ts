import { parseArrived } from "../../codec/arrival.ts";
import { hasCode } from "../../contract/errors.ts";
import type { Fault } from "../../contract/event.ts";
import { parse, parseBulky } from "../../contract/schema.ts";
import { permanent } from "../../contract/verdicts.ts";
import { versionsIn } from "../../contract/versions.ts";
import { andThen, type MaybePromise, recover } from "../../flow/maybe.ts";
import type { Attempt } from "../../transports/port/consumer.ts";
import { headerNames } from "../../transports/port/message.ts";
import type { Encoding } from "../handler/encoding.ts";
import { refusalOfInput, refuseInput } from "../handler/failures.ts";
import type { Subscribable } from "./types.ts";
import { earlierOf, upgrade } from "./versions.ts";

/** Turns a message into what its handler is given. */
export class MessageReader {
  readonly #event: Subscribable;
  readonly #encoding: Encoding;
  readonly #subject: string;
  readonly #canWait: boolean;

  /** With `canWait`, the transport can hold a message until there is a subscriber that knows its version. */
  constructor(event: Subscribable, encoding: Encoding, canWait: boolean) {
    this.#canWait = canWait;
    this.#event = { ...event, ...versionsIn(event) };
    this.#encoding = encoding;
    this.#subject = `Event "${event.name}"`;
  }

  /** A newer replica may accept another shape, codec or count of values, so those are retried. Broken bytes are not. */
  read({ message, assemble, onDecoded }: Pick<Attempt, "message" | "assemble" | "onDecoded">): MaybePromise<unknown> {
    const { contentType, body, headers } = message;
    const earlier = earlierOf(this.#event, headers[headerNames.version], this.#canWait);
    const codec = this.#encoding.codecFor(contentType);
    let value: unknown;
    let fault: Omit<Fault, "data"> | undefined;
    try {
      value = this.#encoding.decode(body, codec);
      onDecoded?.(value);
      if (this.#event.kind === "fault") fault = { group: undefined, ...JSON.parse(headers[headerNames.fault] ?? "") };
    } catch (error) {
      if (hasCode(error, "too_large")) refuseInput(error);
      refuseForGood(error);
    }
    // An empty body, such as a Kafka tombstone, is not one that a newer replica's schema might accept.
    const refuse = body?.length === 0 ? refuseForGood : refuseInput;
    const parser = this.#encoding.isBulky(value, body, codec) ? parseBulky : parse;
    const check = (whole: unknown): unknown =>
      parser((earlier ?? this.#event).schema, whole, earlier?.subject ?? this.#subject);
    const parseWhole = (whole: unknown): unknown => parseArrived(whole, check);
    const parsed = recover(() => (assemble ? assemble(value, parseWhole) : parseWhole(value)), refuse);
    const current = earlier === undefined ? parsed : andThen(parsed, (old) => upgrade(this.#event, earlier, old));
    return fault === undefined ? current : andThen(current, (data) => ({ ...fault, data }));
  }
}

function refuseForGood(error: unknown): never {
  throw permanent(refusalOfInput(error));
}
