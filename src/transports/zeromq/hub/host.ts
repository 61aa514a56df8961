import type { Logger } from "../../../flow/logger.ts";
import type { Settings } from "../options.ts";
import type { Wire } from "../protocol.ts";
import type { Peer } from "./group.ts";
import { Router } from "./router.ts";

/** The hub of one `zeromq({ role: "server" })`. It runs from the start of the first app on it to the stop of the last. */
export class Host {
  readonly #settings: Settings;
  readonly #peers = new Set<Peer>();
  #running: { readonly router: Router; readonly opened: Promise<void> } | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get endpoint(): string | undefined {
    return this.#running?.router.endpoint;
  }

  /** A wire that reaches the hub without a socket. */
  wire(logger: Logger): Wire {
    let seat: { readonly router: Router; readonly peer: Peer } | undefined;
    return {
      open: async (end) => {
        const router = this.#running?.router ?? new Router(this.#settings, logger);
        this.#running ??= { router, opened: router.open() };
        seat = {
          router,
          peer: {
            hasGreeted: true,
            isLocal: true,
            send: (command) => void Promise.resolve().then(() => end.take(command)),
          },
        };
        this.#peers.add(seat.peer);
        await this.#running.opened;
        end.joined(router.hub.maxMessageBytes);
      },
      send: (command) => seat?.router.hub.take(seat.peer, command),
      readiness: () =>
        seat?.router.endpoint === undefined
          ? { state: "not-ready", detail: "The hub is not running." }
          : { state: "ready" },
      close: async (deadline) => {
        if (seat === undefined) return;
        const { router, peer } = seat;
        seat = undefined;
        router.hub.forget(peer);
        this.#peers.delete(peer);
        if (this.#peers.size > 0) return;
        const opened = this.#running?.opened;
        this.#running = undefined;
        // A socket cannot close while it binds. A failure to bind is for `open` to report.
        await Promise.allSettled([opened]);
        await router.close(deadline);
      },
    };
  }
}
