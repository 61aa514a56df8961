import { STATUS_CODES } from "node:http";
import type { Body } from "../../../codec/codec.ts";
import type { Mount } from "../../../http/mounting/mounts.ts";
import type { Headers } from "../../port/message.ts";
import type { WireError } from "../../port/wire-error.ts";
import { problemType, writeProblem } from "../problem.ts";
import { eventStreamHeaders, lastEvent } from "../streams/sink.ts";

export function sendProblem(
  mount: Pick<Mount, "send">,
  status: number,
  error: WireError,
  extra: Headers | undefined,
): void {
  const body = writeProblem(error, status, STATUS_CODES[status]);
  const headers: Record<string, string> = { ...extra, ...headersFor(problemType, body) };
  if (status === 401) headers["www-authenticate"] = "Bearer";
  if (status === 408) headers.connection = "close";
  mount.send(status, headers, body);
}

/** EventSource gives up for good at a 503, but comes back after a stream that has ended. So it is refused with one. */
export function sendInterruption(mount: Pick<Mount, "send">, error: WireError, extra: Headers | undefined): void {
  const body = lastEvent({ error, problem: writeProblem(error, 503, STATUS_CODES[503]) });
  mount.send(200, { ...extra, ...eventStreamHeaders, "content-length": `${Buffer.byteLength(body)}` }, body);
}

export function headersFor(contentType: string, body: Body): Headers {
  return { "content-type": contentType, "content-length": `${Buffer.byteLength(body)}` };
}
