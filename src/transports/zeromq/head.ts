import { isSameValue } from "../../codec/values.ts";
import { isHeaders, type Message } from "../port/message.ts";

/*
 * A packet's head is the JSON of [id, contentType, headers, key?]. Neighbours mostly differ in their ids alone, so both
 * directions remember the last head's tail, which is all that follows the id.
 */

export type Head = Pick<Message, "id" | "contentType" | "headers" | "key">;
type Tail = Omit<Head, "id"> & { readonly text: string };

/** The start of a head whose id has nothing that JSON escapes. */
const plainStart = /^\["[ !#-[\]-~]*",/;

let written: Tail | undefined;
let read: Tail | undefined;

export function headText({ id, contentType, headers, key }: Head): string {
  if (written?.contentType !== contentType || written.key !== key || !isSameValue(headers, written.headers)) {
    const text = JSON.stringify(key === undefined ? [contentType, headers] : [contentType, headers, key]).slice(1);
    written = { contentType, headers: { ...headers }, key, text };
  }
  return `[${JSON.stringify(id)},${written.text}`;
}

/** Gives `undefined` for JSON that is no head, and throws for text that is not JSON. */
export function headIn(text: string): Head | undefined {
  const tailAt = plainStart.test(text) ? text.indexOf('",', 2) + 2 : 0;
  if (tailAt > 0 && read?.text === text.slice(tailAt)) return withId(text.slice(2, tailAt - 2), read);
  const [id, contentType, headers, key] = JSON.parse(text) as unknown[];
  if (typeof id !== "string" || typeof contentType !== "string" || !isHeaders(headers)) return undefined;
  if (key !== undefined && typeof key !== "string") return undefined;
  const tail = { contentType, headers, key, text: text.slice(tailAt) };
  if (tailAt > 0) read = tail;
  return withId(id, tail);
}

/** Each message gets headers of its own, which its handler sees. */
function withId(id: string, { contentType, headers, key }: Tail): Head {
  return { id, contentType, headers: { ...headers }, key };
}
