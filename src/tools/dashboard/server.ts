import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { isWirepactError, messageOf } from "../../contract/errors.ts";
import { Arrivals } from "../../http/arrivals.ts";
import { readBody } from "../../http/body.ts";
import { listen } from "../../http/listener.ts";
import type { Database } from "../system/database.ts";
import { createApi } from "./api.ts";
import { type Asset, loadAssets } from "./assets.ts";
import { checkCaller, checkHost, protections } from "./guard.ts";
import type { Settings } from "./page/protocol.ts";
import { Watch } from "./watch.ts";

export interface DashboardOptions extends Settings {
  readonly port: number;
}

export interface Dashboard {
  /** The token is its fragment, which a browser sends to no server. */
  readonly url: string;
  stop(): Promise<void>;
}

const maxBodyBytes = 1024 * 1024;
const maxConnections = 100;
const stopMs = 2000;
const statuses: Readonly<Record<string, number>> = {
  invalid_argument: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  too_large: 413,
};

/** Serves the page on loopback. It rejects if a database cannot be read now; one that fails later is shown as failing. */
export async function startDashboard(databases: readonly Database[], options: DashboardOptions): Promise<Dashboard> {
  const { port, intervalMs } = options;
  const assets = await loadAssets();
  const token = randomBytes(24).toString("base64url");
  const watches = databases.map((database, index) => new Watch(database, String(index)));
  for (const watch of watches) await watch.sample();
  const api = createApi(watches, options);
  const limits = { maxBytes: maxBodyBytes, option: "the dashboard", arrivals: new Arrivals(undefined, maxBodyBytes) };

  async function answer(request: IncomingMessage, signal: AbortSignal): Promise<Asset> {
    checkHost(request);
    const [, path = "", query] = /^([^?]*)\??(.*)$/.exec(request.url ?? "") ?? [];
    const asset = request.method === "GET" ? assets.get(path) : undefined;
    if (asset !== undefined) return asset;
    checkCaller(request, token);
    const body = (): Promise<Buffer> => readBody(request, limits);
    return asJson(await api({ method: request.method, path, parameters: new URLSearchParams(query), signal, body }));
  }

  const listener = await listen("The dashboard", { host: "127.0.0.1", port, maxConnections }, (request, response) => {
    const left = new AbortController();
    response.once("close", () => left.abort());
    answer(request, left.signal).then(
      (asset) => send(response, 200, asset),
      (error: unknown) => {
        const status = (isWirepactError(error) && statuses[error.code]) || 500;
        send(response, status, asJson({ error: messageOf(error) }));
      },
    );
  });
  const stopping = new AbortController();
  for (const watch of watches) void watch.run(intervalMs, stopping.signal);
  return {
    url: `${listener.url}/#${token}`,
    stop(): Promise<void> {
      stopping.abort();
      return listener.drain(AbortSignal.timeout(stopMs));
    },
  };
}

function asJson(value: unknown): Asset {
  return { contentType: "application/json", body: JSON.stringify(value) };
}

function send(response: ServerResponse, status: number, { contentType, body }: Asset): void {
  response.writeHead(status, { ...protections, "content-type": contentType }).end(body);
}
