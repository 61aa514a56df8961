import type { Body, Codec } from "../codec.ts";
import { checkValue } from "../values.ts";
import { read } from "./read.ts";
import { write } from "./write.ts";

const utf8 = new TextEncoder();

/** MessagePack, for `createApp({ codec })`. It carries and refuses the same values as JSON, and bytes as bytes. */
export const msgpack: Codec = {
  contentType: "application/vnd.msgpack",
  encode(value: unknown): Body {
    checkValue(value);
    return value === undefined ? "" : write(value);
  },
  decode(body: Body, maxValues: number = Number.POSITIVE_INFINITY): unknown {
    return body.length === 0 ? undefined : read(typeof body === "string" ? utf8.encode(body) : body, maxValues);
  },
};
