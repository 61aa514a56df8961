import { messageOf } from "../../contract/errors.ts";
import { isCancellation } from "../../flow/cancellation.ts";
import type { HttpClient, HttpOutcome, HttpRequest } from "../../http/client.ts";
import { hasMediaType } from "../../http/media-type.ts";
import { type Failover, NotRun } from "../kit/failover.ts";
import { addresseeHeader } from "../port/discovery.ts";
import { problemType } from "./problem.ts";
import { notRunHeader, timeoutHeader } from "./protocol.ts";

/** Gets a request to one of an app's instances, with the time that is left. The request's own origin is ignored. */
export function sendToAny(
  http: HttpClient,
  failover: Failover,
  request: HttpRequest,
): Promise<{ readonly origin: string; readonly outcome: HttpOutcome }> {
  const { cancel, timeoutMs } = request;
  const deadline = performance.now() + Number(request.headers[timeoutHeader] ?? Number.POSITIVE_INFINITY);
  const signal = isCancellation(cancel) ? undefined : cancel;
  const isGivenUp = (): boolean =>
    (isCancellation(cancel) ? cancel.isCancelled : cancel?.aborted === true) || performance.now() >= deadline;
  return failover.run({ signal, timeoutMs }, async (origin) => {
    const leftMs = Math.max(1, Math.ceil(deadline - performance.now()));
    const headers: Record<string, string> = { ...request.headers, [addresseeHeader]: failover.addressee };
    if (Number.isFinite(leftMs)) headers[timeoutHeader] = `${leftMs}`;
    const wasWanted = !isGivenUp();
    const outcome = await http.send({ ...request, origin, headers, timeoutMs: timeoutMs && leftMs });
    if (outcome.kind === "response") {
      const { status, headers } = outcome;
      if (headers[notRunHeader] !== undefined) {
        return new NotRun(status === 421 ? "another app is there" : "it is starting or stopping");
      }
      if (status >= 300 && !hasMediaType(String(headers["content-type"]), problemType)) failover.finder.failed(origin);
    } else if (outcome.kind === "unsent" && !isGivenUp()) return new NotRun(messageOf(outcome.error));
    // A caller that gives up says nothing against a server, unless it was still waiting for the connection.
    else if (outcome.kind === "unsent" ? wasWanted : !isGivenUp()) failover.finder.failed(origin);
    return { origin, outcome };
  });
}
