import type { Codec } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { mediaTypeOf } from "../../http/media-type.ts";
import { brokerHeaders } from "../port/message.ts";

/* A broker's messages may come from any client, so these rules need none of Wirepact's headers. */

/** Repeats a content type other than JSON, to say that it names a codec and is no client's default label. */
export const codecHeader = "wirepact-codec";

/** What a transport reads or writes itself. A handler does not see these, so a replayed dead letter starts afresh. */
export const transportHeaders: readonly string[] = [...Object.values(brokerHeaders), codecHeader];

export function needsCodecHeader(contentType: string): boolean {
  return contentType !== json.contentType;
}

/**
 * Other clients label JSON as text or as bytes by default, so a label counts only if the app has a codec for it.
 * A `codec` header counts even if it has none, since a newer replica may.
 */
export function contentTypeOf(label: string | undefined, codec: string | undefined, codecs: readonly Codec[]): string {
  if (codec) return codec;
  if (label === json.contentType) return json.contentType;
  const type = mediaTypeOf(label);
  return codecs.some(({ contentType }) => contentType === type) ? type : json.contentType;
}
