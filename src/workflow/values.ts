import { hasCode, messageOf, WirepactError } from "../contract/errors.ts";
import { bufferOf } from "../flow/bytes.ts";
import type { Encoding } from "../runtime/handler/encoding.ts";
import type { Encoded } from "../transports/port/runs.ts";
import { bounds } from "./bounds.ts";

/** Stores results and awaited events by the app's codec. */
export class Values {
  readonly #encoding: Encoding;

  constructor(encoding: Encoding) {
    this.#encoding = encoding;
  }

  encode(value: unknown): Encoded {
    const { contentType } = this.#encoding.codec;
    return { contentType, body: bufferOf(this.#encoding.encode(value, "It")) };
  }

  /** `subject` is the step or the run. */
  encodeResult(value: unknown, subject: string): Encoded | undefined {
    if (value === undefined) return undefined;
    try {
      const result = this.encode(value);
      if (result.body.length <= bounds.resultBytes) return result;
      throw new WirepactError("too_large", `It takes ${result.body.length} bytes.`);
    } catch (cause) {
      const isLarge = hasCode(cause, "too_large");
      const remedy = isLarge
        ? `A result may take ${bounds.resultBytes} bytes: store it yourself, and return its id.`
        : "Return plain data, or nothing.";
      const message = `${subject} gave a result that cannot be stored. ${messageOf(cause)} ${remedy}`;
      throw new WirepactError(isLarge ? "too_large" : "invalid_data", message);
    }
  }

  decode(stored: Encoded | undefined): unknown {
    return stored && this.#encoding.decode(stored.body, this.#encoding.codecFor(stored.contentType));
  }
}
