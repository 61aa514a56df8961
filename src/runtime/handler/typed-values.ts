import { parseArrived } from "../../codec/arrival.ts";
import type { Body, MessageCodec } from "../../codec/codec.ts";
import { isSameValue } from "../../codec/values.ts";
import { hasCode, WirepactError } from "../../contract/errors.ts";
import { parse, type Schema } from "../../contract/schema.ts";
import { andThen, recover } from "../../flow/maybe.ts";

/** Parses a decoded message, or else its second reading. If the schema refuses both, the nearer one's error is thrown. */
export function parseTyped(
  codec: MessageCodec,
  body: Body,
  decoded: unknown,
  check: (value: unknown) => unknown,
): unknown {
  const { decodeOtherwise } = codec;
  if (decodeOtherwise === undefined) return parseArrived(decoded, check);
  return recover(
    () => parseArrived(decoded, check),
    (first) => {
      if (!hasCode(first, "invalid_data")) throw first;
      return recover(
        () => parseArrived(decodeOtherwise(body), check),
        (second) => {
          throw issuesIn(second) < issuesIn(first) ? second : first;
        },
      );
    },
  );
}

function issuesIn(error: unknown): number {
  return (error as Partial<WirepactError> | undefined)?.issues?.length ?? Number.POSITIVE_INFINITY;
}

/** Parses an output that its caller will parse again, and refuses it if that would change it a second time. */
export function parseOnceForAll(schema: Schema, output: unknown, subject: string): unknown {
  const refuse = (): never => {
    const why = "With proto both ends parse an output, so move the schema's transform to the handler.";
    throw new WirepactError("invalid_config", `${subject} does not stay the same when it is parsed again. ${why}`);
  };
  return andThen(parse(schema, output, subject), (parsed) => {
    if (isSameValue(parsed, output)) return parsed;
    const again = recover(() => parse(schema, parsed, subject), refuse);
    return andThen(again, (twice) => (isSameValue(twice, parsed) ? parsed : refuse()));
  });
}
