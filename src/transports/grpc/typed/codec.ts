import type { Body, MessageCodec } from "../../../codec/codec.ts";
import { objectWeight } from "../../../codec/count.ts";
import type { Schema } from "../../../contract/schema.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { type Members, type Message, typesIn } from "./messages.ts";
import { readMessage } from "./reading.ts";
import { timesIn } from "./schema-fields.ts";
import { type Style, styleOf } from "./style.ts";
import { writeMessage } from "./writing.ts";

export const typedContentType = "application/protobuf";

/** `roundTrip` takes a value through the loader's own functions for the type. */
export function codecOf(type: Message, schema: Schema, roundTrip: (value: Members) => unknown): MessageCodec {
  const style = styleOf(type, roundTrip, timesIn(schema, type));
  const types = [...typesIn(type).keys()];
  const reader =
    (chosen: Style) =>
    (body: Body, maxValues = Number.POSITIVE_INFINITY): unknown =>
      readMessage(type, chosen, bufferOf(body), maxValues);
  const withDates = types.some(({ isTimestamp }) => isTimestamp) ? reader({ ...style, otherTimes: "date" }) : undefined;
  return {
    contentType: typedContentType,
    valuesPerByte: Math.max(...types.map(weightOf)),
    encode: (value) => writeMessage(type, style, value),
    decode: reader(style),
    decodeOtherwise: type.fields.length === 0 ? () => undefined : withDates,
  };
}

/** The most that a message counts for with no bytes of its own: itself, and the zero of each field. */
function weightOf({ fields }: Message): number {
  return fields.reduce((sum, { count }) => sum + (count === "map" ? objectWeight : 1), objectWeight);
}
