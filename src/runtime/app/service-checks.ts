import type { AnyService } from "../../contract/service.ts";
import { carriesStreams } from "../../transports/port/semantics.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { Checks, type Demands } from "./checks.ts";

/** The checks that a service's server and its client share. */
export function checkService(
  verb: "serve" | "client",
  { name, operations }: AnyService["~service"],
  via: Transport,
  demands: Demands,
): Checks {
  const checks = new Checks(verb, name, via);
  if (!via.facets[verb]) return checks;
  checks.demands(demands, operations);
  for (const operation of operations) {
    const mismatch = via.formats?.mismatchOf(operation);
    if (mismatch !== undefined) checks.refuse(true, mismatch.message, mismatch.remedy);
    checks.refuse(
      operation.kind === "stream" && !carriesStreams(via.semantics),
      `"${operation.name}" is a stream, and ${via.name} carries none.`,
      "Use gRPC, a publish/subscribe transport or REST with streams: true, or move the stream to a service of its own.",
    );
  }
  return checks;
}
