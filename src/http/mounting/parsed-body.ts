import type { IncomingMessage } from "node:http";
import { type Body, maxDepth } from "../../codec/codec.ts";
import { WirepactError } from "../../contract/errors.ts";
import { isBytes, isDate } from "../../contract/kinds.ts";

/** Turns what a framework's parser left back into a body, so that it meets the same codec and checks as any other. */
export function bodyFromParser({ headers }: IncomingMessage, parsed: unknown): Body {
  if (isBytes(parsed)) return parsed;
  // A text parser leaves the whole body. A JSON string is shorter than its body, by its quotes at least.
  if (typeof parsed === "string" && Buffer.byteLength(parsed) === Number(headers["content-length"])) return parsed;
  if (parsed !== undefined) return rewrite(parsed, 1);
  throw new WirepactError(
    "invalid_config",
    "The body has been read, but not kept. Mount Wirepact before what read it.",
  );
}

/** JSON.stringify would turn -0 into 0 and an overflowed number into null, and has no bound on depth. */
function rewrite(value: unknown, depth: number): string {
  if (Object.is(value, -0)) return "-0";
  if (typeof value === "number" && !Number.isFinite(value)) return "1e999";
  if (typeof value !== "object" || value === null || isDate(value)) return JSON.stringify(value);
  // Tags add levels of their own, so the exact limit is left to the codec.
  if (depth > 4 * maxDepth) throw new WirepactError("malformed", `The body nests more than ${maxDepth} deep.`);
  if (Array.isArray(value)) return `[${value.map((item) => rewrite(item, depth + 1))}]`;
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${rewrite(member, depth + 1)}`)}}`;
}
