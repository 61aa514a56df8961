import { quote } from "../../../contract/errors.ts";
import type { Mount } from "../../../http/mounting/mounts.ts";
import type { Prefix } from "../../../http/mounting/prefix.ts";
import { canonicalSegment, foldSegment, pathOf, segmentsOf } from "../../../http/mounting/spelling.ts";
import { batchHeader } from "../../kit/batching/protocol.ts";
import { addresseeHeader, misdirected } from "../../port/discovery.ts";
import type { Headers } from "../../port/message.ts";
import { callerHeader, notRunHeader } from "../protocol.ts";
import { Exchange } from "../serving/exchange.ts";
import { isEventSource } from "../serving/request-headers.ts";
import type { ServerLink } from "../serving/server-link.ts";
import { sendInterruption, sendProblem } from "../serving/whole-answers.ts";
import { type Cors, preflightHeaders } from "./cors.ts";
import type { Endpoint } from "./router.ts";
import { readTarget } from "./target.ts";

const notRun: Headers = { [notRunHeader]: "1" };

/** A path, cut after its mount prefix and base path. */
interface Place {
  /** What comes before the cut, in its canonical spelling. */
  readonly root: string;
  readonly segments: readonly string[];
  /** A segment whose capitals may be a misspelling, or may be a value that a redirect would change. */
  readonly doubtful: string | undefined;
}

/**
 * Finds each request's endpoint, and answers those that cannot be run. A guard in front of the server knows a path
 * by one spelling, so only that one runs. Any other is sent back to pass the guard again.
 */
export class Reception {
  /** The latest link. It stays after a stop, so that a framework's own paths are still passed on. */
  link: ServerLink | undefined;
  readonly #base: readonly string[];
  readonly #cors: Cors | undefined;
  readonly #hasStreams: boolean;

  constructor(basePath: string, cors: Cors | undefined, hasStreams: boolean) {
    this.#hasStreams = hasStreams;
    this.#base = segmentsOf(basePath);
    this.#cors = cors;
  }

  accept(mount: Mount): void {
    const { link } = this;
    const { method = "", headers } = mount.request;
    const cors = this.#cors?.headersFor(headers);
    const { sent, segments: whole, query } = readTarget(mount.target);
    const place = this.#placeOf(whole, mount.prefix());
    const endpoints = (place && link?.router.match(place.segments)) ?? [];
    const path = (): string => quote(pathOf(whole) || "/");
    // Until an app has started, any path under the base may turn out to be one of its own.
    const isUnknown = place === undefined || (link !== undefined && endpoints.length === 0);
    const addressee = headers[addresseeHeader];
    if (addressee !== undefined && addressee !== link?.addressee && (place !== undefined || mount.pass === undefined)) {
      sendProblem(mount, 421, misdirected, notRun);
    } else if (isUnknown && mount.pass !== undefined) mount.pass();
    else if (cors !== undefined && method === "OPTIONS" && headers["access-control-request-method"] !== undefined) {
      mount.send(204, { ...cors, ...preflightHeaders(headers) }, "");
    } else if (isUnknown) {
      const lacksOption = headers[callerHeader] === "stream" && !this.#hasStreams;
      const remedy = lacksOption
        ? "This restServer serves no stream: it needs streams: true."
        : "Check its name, and the base path.";
      const message = `No operation or event is at ${path()}. ${remedy}`;
      sendProblem(mount, 404, { code: "not_found", message }, cors);
    } else if (link?.phase !== "serving") {
      const message = "The server is starting or stopping, so the request was not run.";
      const error = { code: "unavailable", message } as const;
      if (this.#hasStreams && isEventSource(mount.request)) sendInterruption(mount, error, cors);
      else sendProblem(mount, 503, error, { ...cors, ...notRun });
    } else {
      const candidates = candidatesOf(endpoints, method, headers[batchHeader] !== undefined);
      const endpoint = candidates.find((candidate) => canonicalPath(place, candidate) === sent);
      if (endpoint !== undefined) new Exchange(link, mount, { endpoint, segments: place.segments, query }, cors).run();
      else if (candidates[0] !== undefined) redirect(mount, place, candidates[0], query, cors);
      else {
        const methods = endpoints.flatMap((other) => (other.method === "GET" ? ["GET", "HEAD"] : other.method));
        const allow = [...new Set(methods)].sort().join(", ");
        const message = `${path()} takes ${allow}, not ${method}.`;
        sendProblem(mount, 405, { code: "not_found", message }, { ...cors, allow });
      }
    }
  }

  /** A base path that begins as the framework's prefix does includes it, and any other follows it. Never both. */
  #placeOf(whole: readonly string[], prefix: Prefix): Place | undefined {
    const base = this.#base;
    if (base.length + prefix.segments.length === 0) return { root: "", segments: whole, doubtful: undefined };
    const overlap = prefix.segments.slice(0, base.length);
    const isIncluded = base.length > 0 && overlap.every((text, index) => isSpelling(text, base[index]));
    const before = isIncluded ? [] : prefix.segments;
    const declared = [...before, ...base];
    if (whole.length < declared.length) return undefined;
    if (!declared.every((text, index) => text === undefined || isSpelling(text, whole[index]))) return undefined;
    const given = whole.slice(0, declared.length).map(canonicalSegment);
    // Express hides the parameters of an outer router, and those seldom come first.
    const isDoubtful = (text: string, index: number): boolean => index > 0 && (before[index] ?? text) !== text;
    return {
      root: pathOf(given.map((text, index) => declared[index] ?? text)),
      segments: whole.slice(declared.length),
      doubtful: prefix.isDeclared ? undefined : given.find(isDoubtful),
    };
  }
}

function isSpelling(left: string | undefined, right: string | undefined): boolean {
  return left !== undefined && right !== undefined && (left === right || foldSegment(left) === foldSegment(right));
}

/** The endpoints of the best match's operation. There are two if its route is also at its standard path. */
function candidatesOf(endpoints: readonly Endpoint[], method: string, isBatch: boolean): Endpoint[] {
  const taking = endpoints.filter((endpoint) => endpoint.method === (method === "HEAD" ? "GET" : method));
  const candidates = taking.filter(({ target }) => target === taking[0]?.target);
  const standard = isBatch ? candidates.filter(({ parameters }) => parameters === undefined) : [];
  return standard.length > 0 ? standard : candidates;
}

function canonicalPath({ root, segments }: Place, { path, parameters }: Endpoint): string {
  if (!parameters?.length) return root + path;
  const parts = path.split("/");
  for (const [, index] of parameters) parts[index + 1] = canonicalSegment(segments[index] as string);
  return root + parts.join("/");
}

/** A canonical path has no host, no empty segment and no backslash, so it cannot lead to another site. */
function redirect(mount: Mount, place: Place, endpoint: Endpoint, query: string, cors: Headers | undefined): void {
  const path = canonicalPath(place, endpoint);
  if (place.doubtful === undefined) {
    const message = `The request was not run, since its path is spelled another way. Send it to ${quote(path)}.`;
    const location = query === "" ? path : `${path}?${query}`;
    sendProblem(mount, 308, { code: "not_found", message }, { ...cors, location });
  } else {
    const remedy = "Write it in lower case. On the server, basePath can spell it, or mergeParams mark it as a value.";
    const message = `The request was not run, since the mount prefix has capitals in ${quote(place.doubtful)}. ${remedy}`;
    sendProblem(mount, 404, { code: "not_found", message }, cors);
  }
}
