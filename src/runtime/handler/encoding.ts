import { asDeclared, mayArriveChanged } from "../../codec/arrival.ts";
import type { Body, Codec, MessageCodec } from "../../codec/codec.ts";
import { holdsMoreThan, objectWeight, tooManyValues } from "../../codec/count.ts";
import { byteLengthOf, exceeds } from "../../codec/size.ts";
import { quote, WirepactError } from "../../contract/errors.ts";
import type { Schema } from "../../contract/schema.ts";
import type { Transport } from "../../transports/port/transport.ts";

export type Carrier = Pick<Transport, "name" | "maxMessageBytes" | "codec">;

export interface EncodingSettings {
  /** The first one writes; all of them read. */
  readonly codecs: readonly [Codec, ...Codec[]];
  readonly maxValues: number;
}

/** Past this many values, a schema is asked for its first issue only. */
const bulkyValues = 1000;

/** An app's codecs and limits on one transport. */
export class Encoding {
  /** What this app sends in. A reply is in its request's codec instead. */
  readonly codec: Codec;
  readonly #codecs: readonly Codec[];
  readonly #via: Carrier;
  readonly #maxValues: number;
  /** The transport hands over the value itself, so nothing changes it and no limit applies. */
  readonly #isByReference: boolean;

  constructor(via: Carrier, { codecs, maxValues }: EncodingSettings) {
    this.codec = via.codec ?? codecs[0];
    this.#codecs = via.codec === undefined ? codecs : [via.codec];
    this.#via = via;
    this.#maxValues = maxValues;
    this.#isByReference = via.codec !== undefined && via.maxMessageBytes === Number.POSITIVE_INFINITY;
  }

  codecFor(contentType: string): Codec {
    for (const codec of this.#codecs) if (codec.contentType === contentType) return codec;
    const known = this.#codecs.map((codec) => codec.contentType).join(" and ");
    throw new WirepactError("malformed", `This app has no codec for ${quote(contentType)}. It reads ${known}.`);
  }

  /** Encodes a value, and refuses it if it is too large for the transport or for a receiver like this app. */
  encode(value: unknown, subject: string, codec: Codec = this.codec): Body {
    const body = codec.encode(value);
    const { name, maxMessageBytes } = this.#via;
    if (maxMessageBytes === Number.POSITIVE_INFINITY || !exceeds(body, maxMessageBytes)) {
      if (this.#holdsMoreThan(this.#maxValues, value, body, codec)) throw tooManyValues(subject, this.#maxValues);
      return body;
    }
    throw new WirepactError(
      "too_large",
      `${subject} takes ${byteLengthOf(body)} bytes, and ${name} carries at most ${maxMessageBytes}. ` +
        "Send less, or raise its maxMessageBytes.",
    );
  }

  /** Decodes a body, and refuses it if it holds too many values. */
  decode(body: Body, codec: Codec = this.codec): unknown {
    const value = codec.decode(body, this.#maxValues);
    if (this.#holdsMoreThan(this.#maxValues, value, body, codec)) throw tooManyValues("The body", this.#maxValues);
    return value;
  }

  /** Decodes a reply or a stream's item. */
  decodeOutput(body: Body, schema: Schema): unknown {
    return this.#isByReference ? this.decode(body) : asDeclared(schema, this.decode(body));
  }

  /** Whether a decoded value is one for `parseBulky`. */
  isBulky(value: unknown, body: Body, codec: Codec): boolean {
    return this.#holdsMoreThan(bulkyValues, value, body, codec);
  }

  mayChange(value: unknown): boolean {
    return !this.#isByReference && mayArriveChanged(value);
  }

  /** A short body needs no count, if its codec is known not to compress. */
  #holdsMoreThan(limit: number, value: unknown, body: Body, codec: Codec): boolean {
    if (this.#isByReference) return false;
    return (body.length + 1) * valuesPerByteOf(codec) > limit && holdsMoreThan(value, limit);
  }
}

/** The densest body is a list of empty objects. Each takes one byte in MessagePack, and three in JSON with its comma. */
function valuesPerByteOf({ contentType, valuesPerByte }: Codec & Partial<MessageCodec>): number {
  if (valuesPerByte !== undefined) return valuesPerByte;
  if (contentType === "application/json") return objectWeight / 3;
  return contentType === "application/vnd.msgpack" ? objectWeight : Number.POSITIVE_INFINITY;
}
