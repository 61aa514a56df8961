import type { IncomingMessage, ServerResponse } from "node:http";
import { WirepactError } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import { knownListen, type ListenOptions } from "../../http/binding.ts";
import { type Listener, listen } from "../../http/listener.ts";
import type { AppReadiness, Link, Plan, Transport } from "../port/transport.ts";

export interface HealthOptions {
  /** Without it, mount `handler` in a server of your own. */
  readonly listen?: ListenOptions;
}

export interface HealthServer extends Transport {
  /** Once the app has started, if it listens. */
  readonly url: string;
  /** Answers `/livez` and `/readyz`, and passes anything else to `next`. */
  readonly handler: (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;
}

const semantics = {
  delivery: "at-most-once",
  ordering: "none",
  durability: "volatile",
  pubSub: false,
  competing: false,
  nativeRequestReply: false,
  nativeStreaming: false,
  partitioning: false,
  backpressure: false,
  cancellation: false,
} as const;

/** Liveness and readiness routes for the app that lists it in `createApp({ transports })`. It carries no messages. */
export function healthServer(options: HealthOptions = {}): HealthServer {
  checkOptions("healthServer()", options, { listen: knownListen });
  let plan: Plan | undefined;
  let listener: Listener | undefined;
  let asking: Promise<AppReadiness> | undefined;

  async function answerReadiness(response: ServerResponse): Promise<void> {
    // Probes that overlap share one answer, so they cannot pile work on a store or a broker.
    asking ??= plan?.readiness?.().finally(() => {
      asking = undefined;
    });
    const { state = "not-ready", transports = [] } = (await asking) ?? {};
    // Details stay out: they name hosts, and these routes have no authentication.
    answer(response, state === "ready" ? 200 : 503, {
      state,
      transports: transports.map((each) => ({ name: each.name, state: each.state })),
    });
  }

  const handler: HealthServer["handler"] = (request, response, next) => {
    const route = /^\/(livez|readyz)\/?(\?|$)/i.exec(request.url ?? "")?.[1]?.toLowerCase();
    if (route === "livez") answer(response, 200, { state: "live" });
    else if (route === "readyz") void answerReadiness(response);
    else if (next === undefined) answer(response, 404, { message: "The routes are /livez and /readyz." });
    else next();
  };

  return {
    name: "health",
    semantics,
    facets: { publisher: false, subscribe: false, serve: false, client: false },
    maxMessageBytes: 0,
    handler,
    get url(): string {
      if (listener !== undefined) return listener.url;
      throw new WirepactError("not_running", "healthServer() has a url only with `listen`, while its app runs.");
    },
    check: () =>
      plan === undefined
        ? []
        : [
            {
              subject: "health",
              message: `It already serves app "${plan.app}".`,
              remedy: "Make one healthServer() for each app.",
            },
          ],
    link(own: Plan): Link {
      plan = own;
      return {
        async open(): Promise<void> {
          // A script that shares the app's configuration must not take the running app's port.
          if (own.workers) listener = options.listen && (await listen("The health server", options.listen, handler));
        },
        async listen(): Promise<void> {},
        readiness: async () => ({ state: "ready" }),
        // It goes on answering, so that a draining app is seen as live and not ready.
        async drain(): Promise<void> {},
        async close(deadline: AbortSignal): Promise<void> {
          await listener?.drain(deadline);
          [plan, listener] = [undefined, undefined];
        },
      };
    },
  };
}

function answer(response: ServerResponse, status: number, body: object): void {
  response
    .writeHead(status, { "content-type": "application/json", "cache-control": "no-store" })
    .end(JSON.stringify(body));
}
