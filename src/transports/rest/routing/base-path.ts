import { quote, WirepactError } from "../../../contract/errors.ts";
import { canonicalSegment, isDotSegment, pathOf, segmentsOf } from "../../../http/mounting/spelling.ts";

/** Reads a `basePath` option. The result has no trailing slash. */
export function basePathOf(text: string): string {
  if (typeof text !== "string" || !/^[\w.~%@/-]*$/.test(text) || segmentsOf(text).some(isDotSegment)) {
    throw new WirepactError(
      "invalid_config",
      `basePath must be a fixed path, such as "/api", but it is ${quote(text)}.`,
    );
  }
  return pathOf(segmentsOf(text).map(canonicalSegment));
}
