import { parseArrived } from "../../codec/arrival.ts";
import { hasCode } from "../../contract/errors.ts";
import type { Fault } from "../../contract/event.ts";
import { parse, parseBulky } from "../../contract/schema.ts";
import { permanent } from "../../contract/verdicts.ts";
import { andThen, type MaybePromise, recover } from "../../flow/maybe.ts";
import type { Attempt } from "../../transports/port/consumer.ts";
import { headerNames } from "../../transports/port/message.ts";
import type { Encoding } from "../handler/encoding.ts";
import { refusalOfInput, refuseInput } from "../handler/failures.ts";
import type { Subscribable } from "./types.ts";

/** Turns a message into what its handler is given. */
export class MessageReader {
  readonly #event: Subscribable;
  readonly #encoding: Encoding;
  readonly #subject: string;

  constructor(event: Subscribable, encoding: Encoding) {
    this.#event = event;
    this.#encoding = encoding;
    this.#subject = `Event "${event.name}"`;
  }

  /** A newer replica may accept another shape, codec or count of values, so those are retried. Broken bytes are not. */
  read({ message, assemble, onDecoded }: Pick<Attempt, "message" | "assemble" | "onDecoded">): MaybePromise<unknown> {
    const { contentType, body, headers } = message;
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
    const check = this.#encoding.isBulky(value, body, codec) ? this.#parseBulky : this.#parse;
    const parseWhole = (whole: unknown): unknown => parseArrived(whole, check);
    const parsed = recover(() => (assemble ? assemble(value, parseWhole) : parseWhole(value)), refuse);
    return fault === undefined ? parsed : andThen(parsed, (data) => ({ ...fault, data }));
  }

  readonly #parse = (value: unknown): unknown => parse(this.#event.schema, value, this.#subject);
  readonly #parseBulky = (value: unknown): unknown => parseBulky(this.#event.schema, value, this.#subject);
}

function refuseForGood(error: unknown): never {
  throw permanent(refusalOfInput(error));
}
