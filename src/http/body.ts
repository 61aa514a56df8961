import type { IncomingMessage } from "node:http";
import { WirepactError } from "../contract/errors.ts";
import { Gather } from "../flow/gather.ts";
import { setImmediate } from "../flow/real-time.ts";
import type { Arrivals } from "./arrivals.ts";

export interface BodyLimits {
  readonly maxBytes: number;
  /** Names the limit's option in the error. */
  readonly option: string;
  readonly arrivals: Arrivals;
  /** The longest silence in the middle of a body. Default: 10 s. */
  readonly stallMs?: number | undefined;
}

/** Most bodies arrive in the turn of their headers, so only those that outlast it get a timer. */
const unwatched = new Gather<() => void>(Number.POSITIVE_INFINITY, (watches) => {
  for (const watch of watches) watch();
});

/**
 * Reads a request's whole body. It rejects with `too_large`, with `timeout` if the body stalls, with `unavailable`
 * if it is evicted, and with `cancelled` if the client goes away. The rest of a refused body is discarded as it comes,
 * so the client can read the answer.
 */
export function readBody(request: IncomingMessage, limits: BodyLimits): Promise<Buffer> {
  const { maxBytes, arrivals, stallMs = 10_000 } = limits;
  return new Promise((resolve, reject) => {
    const declared = Number(request.headers["content-length"]);
    if (declared > maxBytes) return reject(tooLarge(limits));
    if (request.readableEnded) return reject(alreadyRead());
    if (request.destroyed) return reject(abandoned());
    let chunks: Buffer[] | undefined = [];
    let length = 0;
    let timer: NodeJS.Timeout | undefined;
    const fail = (error: WirepactError): void => {
      chunks = undefined;
      clearTimeout(timer);
      arrivals.remove(fail);
      reject(error);
    };
    const expire = (): void => {
      // After a blocked event loop, timers run before the bytes that came meanwhile are read.
      const before = length;
      setImmediate(() => length === before && chunks !== undefined && fail(stalled(stallMs)));
    };
    unwatched.add(() => {
      if (chunks !== undefined) timer = setTimeout(expire, stallMs);
    });
    const abandon = (): void => void (chunks !== undefined && fail(abandoned()));
    const take = (chunk: Buffer): void => {
      if (chunks === undefined) return;
      length += chunk.length;
      if (length > maxBytes) fail(tooLarge(limits));
      else {
        chunks.push(chunk);
        // Most bodies come in one piece, and so are never still arriving.
        if (chunk.length === declared && endsAtLength(request)) return;
        if (!request.complete) timer?.refresh();
        arrivals.add(fail, chunk.length);
      }
    };
    request.on("end", () => {
      if (chunks === undefined) return;
      clearTimeout(timer);
      arrivals.remove(fail);
      resolve(Buffer.concat(chunks, length));
      chunks = undefined;
      // Through these the request would keep its body for as long as its reply went unread.
      request.off("data", take).off("close", abandon);
    });
    request.on("data", take).on("close", abandon);
  });
}

/** An HTTP/2 stream can stay open after its Content-Length, and so can chunks that a lenient parser lets through. */
function endsAtLength({ httpVersionMajor, headers }: IncomingMessage): boolean {
  return httpVersionMajor === 1 && headers["transfer-encoding"] === undefined;
}

export function checkLength(length: number, limits: BodyLimits): void {
  if (length > limits.maxBytes) throw tooLarge(limits);
}

function tooLarge({ maxBytes, option }: BodyLimits): WirepactError {
  return new WirepactError("too_large", `The body is longer than ${maxBytes} bytes, the limit set by ${option}.`);
}

function stalled(stallMs: number): WirepactError {
  return new WirepactError("timeout", `No more of the body came for ${stallMs} ms.`);
}

function abandoned(): WirepactError {
  return new WirepactError("cancelled", "The client went away before it had sent the whole body.");
}

function alreadyRead(): WirepactError {
  return new WirepactError("invalid_config", "The body has already been read. Mount Wirepact before any body parser.");
}
