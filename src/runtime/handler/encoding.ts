import type { Body, Codec } from "../../codec/codec.ts";
import { byteLengthOf, exceeds } from "../../codec/size.ts";
import { quote, WirepactError } from "../../contract/errors.ts";
import type { Transport } from "../../transports/port/transport.ts";

export type Carrier = Pick<Transport, "name" | "maxMessageBytes" | "codec">;

/** An app's codecs on one transport. */
export class Encoding {
  /** What this app sends in. A reply is in its request's codec instead. */
  readonly codec: Codec;
  readonly #codecs: readonly Codec[];
  readonly #via: Carrier;

  constructor(via: Carrier, codecs: readonly [Codec, ...Codec[]]) {
    this.codec = via.codec ?? codecs[0];
    this.#codecs = via.codec === undefined ? codecs : [via.codec];
    this.#via = via;
  }

  codecFor(contentType: string): Codec {
    for (const codec of this.#codecs) if (codec.contentType === contentType) return codec;
    const known = this.#codecs.map((codec) => codec.contentType).join(" and ");
    throw new WirepactError("malformed", `This app has no codec for ${quote(contentType)}. It reads ${known}.`);
  }

  /** Encodes a value, and refuses it if it is too large for the transport. */
  encode(value: unknown, subject: string, codec: Codec = this.codec): Body {
    const body = codec.encode(value);
    const { name, maxMessageBytes } = this.#via;
    if (maxMessageBytes === Number.POSITIVE_INFINITY || !exceeds(body, maxMessageBytes)) return body;
    throw new WirepactError(
      "too_large",
      `${subject} takes ${byteLengthOf(body)} bytes, and ${name} carries at most ${maxMessageBytes}. ` +
        "Send less, or raise its maxMessageBytes.",
    );
  }
}
