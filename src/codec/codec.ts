/** An encoded value. A string stands for its UTF-8 bytes, which spares a copy where the wire takes text. */
export type Body = Uint8Array | string;

/** Turns values into bodies and back. `undefined` is the empty body. */
export interface Codec {
  /** A lower-case media type with no parameters. It travels with each message and picks the receiver's codec. */
  readonly contentType: string;
  /** Throws `invalid_data` for a value that would not arrive as it is. */
  encode(value: unknown): Body;
  /**
   * Throws `malformed`, quoting none of the body, for anything that `encode` could not have made. The app counts the
   * values that it returns. A codec that can tell sooner that they are more than `maxValues` may throw `too_large`.
   */
  decode(body: Body, maxValues?: number): unknown;
}

/** The codec of one message type that a transport dictates. */
export interface MessageCodec extends Codec {
  /** The most that one byte of a body can add to its count of values. */
  readonly valuesPerByte: number;
  /** A second reading of a body that `decode` has read, for a schema that refuses the first. */
  readonly decodeOtherwise?: ((body: Body) => unknown) | undefined;
}

/** How deep arrays and objects may nest in a value. */
export const maxDepth = 100;
