import { quote } from "../../contract/errors.ts";
import { addresseeHeader, misdirected } from "../port/discovery.ts";
import type { Headers } from "../port/message.ts";
import { type Cors, preflightHeaders } from "./cors.ts";
import { Exchange, sendProblem } from "./exchange.ts";
import type { Mount } from "./mounts.ts";
import { notRunHeader } from "./protocol.ts";
import type { ServerLink } from "./server-link.ts";
import { foldSegment, segmentsOf, splitTarget } from "./target.ts";

const notRun: Headers = { [notRunHeader]: "1" };

/** Finds each request's endpoint, and answers those that cannot be run. */
export class Reception {
  /** The latest link. It stays after a stop, so that a framework's own paths are still passed on. */
  link: ServerLink | undefined;
  readonly #base: readonly string[];
  readonly #cors: Cors | undefined;

  constructor(basePath: string, cors: Cors | undefined) {
    this.#base = segmentsOf(basePath).map(foldSegment);
    this.#cors = cors;
  }

  accept(mount: Mount): void {
    const { link } = this;
    const { method = "", headers } = mount.request;
    const cors = this.#cors?.headersFor(headers);
    const { segments: whole, query } = splitTarget(mount.target);
    const segments = this.#withinBase(whole, mount.depth());
    const endpoints = (segments && link?.router.match(segments)) ?? [];
    const endpoint = endpoints.find((candidate) => candidate.method === (method === "HEAD" ? "GET" : method));
    const path = (): string => quote(`/${whole.join("/")}`);
    // Until an app has started, any path under the base may turn out to be one of its own.
    const isUnknown = segments === undefined || (link !== undefined && endpoints.length === 0);
    const addressee = headers[addresseeHeader];
    if (
      addressee !== undefined &&
      addressee !== link?.addressee &&
      (segments !== undefined || mount.pass === undefined)
    ) {
      sendProblem(mount, 421, misdirected, notRun);
    } else if (isUnknown && mount.pass !== undefined) mount.pass();
    else if (cors !== undefined && method === "OPTIONS" && headers["access-control-request-method"] !== undefined) {
      mount.send(204, { ...cors, ...preflightHeaders(headers) }, "");
    } else if (isUnknown) {
      const message = `No operation or event is at ${path()}. Check its name, and the base path.`;
      sendProblem(mount, 404, { code: "not_found", message }, cors);
    } else if (link?.phase !== "serving") {
      const message = "The server is starting or stopping, so the request was not run.";
      sendProblem(mount, 503, { code: "unavailable", message }, { ...cors, ...notRun });
    } else if (endpoint === undefined) {
      const methods = endpoints.flatMap((other) => (other.method === "GET" ? ["GET", "HEAD"] : other.method));
      const allow = [...new Set(methods)].join(", ");
      const message = `${path()} takes ${allow}, not ${method}.`;
      sendProblem(mount, 405, { code: "not_found", message }, { ...cors, allow });
    } else new Exchange(link, mount, { endpoint, segments, query }, cors).run();
  }

  /** A base path may follow the framework's prefix, or include it. */
  #withinBase(segments: readonly string[], depth: number): string[] | undefined {
    const base = this.#base;
    const start = [depth, 0].find((at) =>
      base.every((text, index) => text === foldSegment(segments[at + index] ?? "")),
    );
    return start === undefined ? undefined : segments.slice(start + base.length);
  }
}
