import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { isWirepactError, messageOf, WirepactError } from "../../contract/errors.ts";
import { Arrivals } from "../../http/arrivals.ts";
import { readBody } from "../../http/body.ts";
import { listen } from "../../http/listener.ts";
import type { Database } from "../system/database.ts";
import { listMessages, replay } from "./api.ts";
import { type Asset, loadAssets } from "./assets.ts";
import { checkCaller, checkHost, protections } from "./guard.ts";
import type { State } from "./page/protocol.ts";
import { Watch } from "./watch.ts";

export interface DashboardOptions {
  readonly port: number;
  readonly intervalMs: number;
  readonly isReadOnly: boolean;
}

export interface Dashboard {
  /** The token is its fragment, which a browser sends to no server. */
  readonly url: string;
  stop(): Promise<void>;
}

const maxBodyBytes = 256 * 1024;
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
  const { port, intervalMs, isReadOnly } = options;
  const assets = await loadAssets();
  const token = randomBytes(24).toString("base64url");
  const watches = databases.map((database, index) => new Watch(database, String(index)));
  for (const watch of watches) await watch.sample(true);
  const limits = { maxBytes: maxBodyBytes, option: "the dashboard", arrivals: new Arrivals(undefined, maxBodyBytes) };

  async function answer(request: IncomingMessage): Promise<Asset> {
    checkHost(request);
    const [, path = "", query] = /^([^?]*)\??(.*)$/.exec(request.url ?? "") ?? [];
    const asset = request.method === "GET" ? assets.get(path) : undefined;
    if (asset !== undefined) return asset;
    checkCaller(request, token);
    switch (`${request.method} ${path}`) {
      case "GET /api/state": {
        const failures = watches.flatMap(({ failure }) => failure ?? []);
        const apps = watches.flatMap((watch) => watch.apps);
        return asJson({ at: Date.now(), intervalMs, isReadOnly, apps, failures } satisfies State);
      }
      case "GET /api/messages":
        return asJson(await listMessages(watches, new URLSearchParams(query)));
      case "POST /api/replay":
        if (isReadOnly) throw new WirepactError("permission_denied", "This dashboard was started with --read-only.");
        return asJson(await replay(watches, await readBody(request, limits)));
      default:
        throw new WirepactError("not_found", "There is nothing here.");
    }
  }

  const listener = await listen("The dashboard", { host: "127.0.0.1", port, maxConnections }, (request, response) => {
    answer(request).then(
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
