import { type Problem, quote } from "../../../contract/errors.ts";
import { canonicalSegment, foldSegment, isDotSegment, pathOf, segmentsOf } from "../../../http/mounting/spelling.ts";
import { operationPath, type Route } from "../../port/calls.ts";
import type { Plan } from "../../port/transport.ts";
import { eventPath } from "../protocol.ts";
import { EventGate, isEventGate } from "../serving/event-gate.ts";

/** One method and path. */
export interface Endpoint {
  readonly method: string;
  /** In its canonical spelling. */
  readonly path: string;
  readonly target: Route | EventGate;
  /** For an `http:` route: the name of each path parameter, and the index of its segment. */
  readonly parameters: readonly (readonly [name: string, index: number])[] | undefined;
}

/** One segment of some paths. */
class Branch {
  readonly fixed = new Map<string, Branch>();
  readonly endpoints: Endpoint[] = [];
  parameter: Branch | undefined;
}

/** The endpoints of one app. Where several match, a fixed segment beats a parameter, from the left. */
export class Router {
  readonly problems: Problem[] = [];
  readonly #root = new Branch();

  constructor({ served, consumers, admissions }: Plan) {
    const routes = served.flatMap((service) => service.routes);
    const standard = [
      ...routes.map((route) => [operationPath(route.operation), route] as const),
      ...consumers.map((consumer) => [eventPath(consumer.channel), new EventGate(consumer, admissions)] as const),
    ];
    for (const [path, target] of standard) this.#add({ method: "POST", path, target, parameters: undefined });
    for (const route of routes) if (route.operation.http !== undefined) this.#addHttp(route, route.operation.http);
  }

  /** Every endpoint at a path, whatever its method, the best match first. */
  match(segments: readonly string[]): Endpoint[] {
    const found: Endpoint[] = [];
    const visit = (branch: Branch | undefined, depth: number): void => {
      if (branch === undefined) return;
      const segment = segments[depth];
      if (segment === undefined) return void found.push(...branch.endpoints);
      visit(branch.fixed.get(foldSegment(segment)), depth + 1);
      visit(branch.parameter, depth + 1);
    };
    visit(this.#root, 0);
    return found;
  }

  #addHttp(target: Route, http: string): void {
    const { method, path } = routeOf(http);
    const segments = segmentsOf(path);
    const parameters = segments.flatMap((text, index) => (text[0] === ":" ? [[text.slice(1), index] as const] : []));
    const endpoint = { method, path, target, parameters };
    const unusable = http
      .split("/")
      .find((text) => isDotSegment(text) || (/^:|[*{}]/.test(text) && !/^:(?!__proto__$)[A-Za-z_]\w*$/.test(text)));
    if (unusable !== undefined) {
      const remedy = 'Write a parameter as a whole segment, such as ":id". There are no wildcards or dot segments.';
      this.#refuse(endpoint, `Its route has the segment ${quote(unusable)}.`, remedy);
    } else if (new Set(parameters.map(([name]) => name)).size < parameters.length) {
      this.#refuse(endpoint, `Its route ${quote(http)} names a parameter twice.`, "Rename one.");
    } else this.#add(endpoint);
  }

  #add(endpoint: Endpoint): void {
    const { method, path, target } = endpoint;
    let branch = this.#root;
    for (const segment of segmentsOf(path)) {
      const key = segment[0] === ":" ? undefined : foldSegment(segment);
      const next = (key === undefined ? branch.parameter : branch.fixed.get(key)) ?? new Branch();
      if (key === undefined) branch.parameter = next;
      else branch.fixed.set(key, next);
      branch = next;
    }
    const rival = branch.endpoints.find((other) => other.method === method);
    // A route at its operation's own standard path comes first, since it takes parameters too.
    if (rival === undefined || rival.target === target) branch.endpoints.unshift(endpoint);
    else if (isEventGate(target)) {
      const remedy = "Do the work in one handler, or use a publish/subscribe transport.";
      this.#refuse(endpoint, `${method} ${path} already has a handler, and REST has one for each event.`, remedy);
    } else if (endpoint.parameters !== undefined || rival.path !== path) {
      // Two standard paths are the same only if a service is served twice, which the runtime reports.
      const message = `Its route "${method} ${path}" matches the same requests as "${method} ${rival.path}" of "${nameOf(rival)}".`;
      this.#refuse(endpoint, message, "Change the method or the path.");
    }
  }

  #refuse(endpoint: Endpoint, message: string, remedy: string): void {
    const verb = isEventGate(endpoint.target) ? "subscribe" : "serve";
    this.problems.push({ subject: `${verb}("${nameOf(endpoint)}") via restServer`, message, remedy });
  }
}

/** Reads an `http:` option. Its path is canonical with a trailing slash only if it is declared with one. */
export function routeOf(http: string): { method: string; path: string } {
  const [method = "", path = ""] = http.split(" ");
  return { method, path: pathOf(segmentsOf(path).map(canonicalSegment)) + (path.endsWith("/") ? "/" : "") };
}

function nameOf({ target }: Endpoint): string {
  return isEventGate(target) ? target.channel : target.operation.fullName;
}
