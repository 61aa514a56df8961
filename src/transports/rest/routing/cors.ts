import type { IncomingHttpHeaders } from "node:http";
import { quote, WirepactError } from "../../../contract/errors.ts";
import { bareOrigin } from "../../../http/addresses.ts";
import type { Headers } from "../../port/message.ts";

export interface CorsOptions {
  /** The origins whose pages may call, such as "https://shop.example", or "*" for any. */
  readonly origins: readonly string[] | "*";
  /** Lets those pages send cookies. Default: false. */
  readonly credentials?: boolean | undefined;
}

/** Tells browsers which other origins may call. */
export class Cors {
  readonly #origins: ReadonlySet<string> | undefined;
  readonly #credentials: Headers;

  constructor(options: CorsOptions) {
    const { origins, credentials } = options ?? {};
    if (origins !== "*" && !Array.isArray(origins)) throw refusal('cors.origins must be a list of origins, or "*".');
    if (origins === "*" && credentials === true) {
      throw refusal('cors.credentials with origins "*" would let any site act as your users. List the origins.');
    }
    this.#origins = origins === "*" ? undefined : new Set(origins.map(originOf));
    this.#credentials = credentials === true ? { "access-control-allow-credentials": "true" } : {};
  }

  /** The headers for any answer to a request. */
  headersFor({ origin }: IncomingHttpHeaders): Headers {
    if (this.#origins === undefined) return { "access-control-allow-origin": "*" };
    if (origin === undefined || !this.#origins.has(origin)) return { vary: "origin" };
    return { vary: "origin", "access-control-allow-origin": origin, ...this.#credentials };
  }
}

/** These grant nothing to an origin that `headersFor` does not name. */
export function preflightHeaders(headers: IncomingHttpHeaders): Headers {
  return {
    "access-control-allow-methods": "GET, HEAD, POST, PUT, PATCH, DELETE",
    "access-control-allow-headers": headers["access-control-request-headers"] ?? "content-type",
    "access-control-max-age": "600",
  };
}

function originOf(text: string): string {
  const origin = bareOrigin(text);
  if (origin !== undefined && !origin.includes("*")) return origin;
  throw refusal(`cors.origins has ${quote(text)}. Give a scheme and a whole host, such as "https://shop.example".`);
}

function refusal(message: string): WirepactError {
  return new WirepactError("invalid_config", message);
}
