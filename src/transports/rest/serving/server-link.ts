import { json } from "../../../codec/json.ts";
import { appStopping } from "../../../contract/errors.ts";
import { InFlight } from "../../../flow/in-flight.ts";
import type { Logger } from "../../../flow/logger.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import { Arrivals } from "../../../http/arrivals.ts";
import type { ListenOptions } from "../../../http/binding.ts";
import type { BodyLimits } from "../../../http/body.ts";
import { type Listener, listen } from "../../../http/listener.ts";
import { type Mount, NodeMount } from "../../../http/mounting/mounts.ts";
import type { UnreadLimits } from "../../../http/reader.ts";
import { Unread } from "../../../http/unread.ts";
import { BatchRunner } from "../../kit/batching/runner.ts";
import { type AdvertiseOptions, addresseeOf, type Listing } from "../../port/discovery.ts";
import type { Link, Plan, Readiness } from "../../port/transport.ts";
import { Router } from "../routing/router.ts";
import type { Exchange, Site } from "./exchange.ts";
import { answerUnparsable } from "./unparsable.ts";

/** What a link needs of its `restServer`. */
export interface Owner extends AdvertiseOptions {
  readonly listen: ListenOptions | undefined;
  readonly maxMessageBytes: number;
  readonly unreadLimits: UnreadLimits;
  readonly heartbeatMs: number;
  /** The content type of the transport's own codec, if it has one. */
  readonly contentType: string | undefined;
  isMounted(): boolean;
  accept(mount: Mount): void;
}

/** One app's endpoints, its listener if it has one, and the requests that are running. */
export class ServerLink implements Link, Site {
  readonly router: Router;
  readonly logger: Logger;
  readonly limits: BodyLimits;
  readonly unread: Unread;
  readonly batches: BatchRunner;
  readonly running = new InFlight<Exchange, true>();
  readonly contentTypes: readonly string[];
  readonly heartbeatMs: number;
  /** What clients that found it through discovery call it. */
  readonly addressee: string | undefined;
  phase: "starting" | "serving" | "draining" | "closed" = "starting";
  listener: Listener | undefined;
  readonly #owner: Owner;
  readonly #app: string;
  #listing: Listing | undefined;

  constructor(plan: Plan, owner: Owner) {
    this.router = new Router(plan);
    this.logger = plan.logger;
    const maxBytes = owner.maxMessageBytes;
    this.limits = { maxBytes, option: "maxMessageBytes", arrivals: new Arrivals(owner.listen, maxBytes) };
    this.unread = new Unread(owner.unreadLimits, plan.logger);
    this.batches = new BatchRunner(maxBytes);
    this.contentTypes = owner.contentType
      ? [owner.contentType]
      : [...new Set([json.contentType, ...plan.codecs.map((codec) => codec.contentType)])];
    this.heartbeatMs = owner.heartbeatMs;
    this.#owner = owner;
    this.#app = plan.app;
    this.addressee = owner.discovery && addresseeOf({ app: plan.app, discovery: owner.discovery });
  }

  async open(): Promise<void> {}

  async listen(): Promise<void> {
    const owner = this.#owner;
    if (owner.listen !== undefined) {
      this.listener = await listen(
        "restServer",
        owner.listen,
        (request, response) => owner.accept(new NodeMount(request, response)),
        answerUnparsable,
      );
    }
    this.phase = "serving";
    const party = { app: this.#app, protocol: "rest", logger: this.logger } as const;
    this.#listing = owner.discovery?.list({ ...party, listenerUrl: this.listener?.url, advertise: owner.advertise });
    await this.#listing?.listed();
  }

  async readiness(): Promise<Readiness> {
    if (this.phase !== "serving") return { state: "not-ready", detail: "It is not serving." };
    if (this.listener !== undefined || this.#owner.isMounted()) return { state: "ready" };
    return { state: "not-ready", detail: "It is not mounted. Give it listen, or mount its handler in a server." };
  }

  async drain(deadline: AbortSignal): Promise<void> {
    if (this.#listing !== undefined) await this.#listing.withdraw(deadline);
    this.phase = "draining";
    // Subscriptions have stopped, so a page that stayed would get no updates until the deadline.
    const stopping = appStopping();
    for (const exchange of this.running.keys()) if (exchange.isReopened) exchange.interrupt(stopping);
    // The listener's deadline comes just after this one, so that interrupted callers still get their 503.
    const cutOff = new AbortController();
    const closeListener = (): Promise<void> | undefined => this.listener?.drain(cutOff.signal);
    // A client that still has the address gets a refusal, which it can act on, and not a connection that breaks.
    const drained = this.#listing?.forgotten(deadline).then(closeListener) ?? closeListener();
    await finishesBefore(Promise.all([this.running.emptied(), drained]), deadline);
    for (const exchange of this.running.keys()) exchange.interrupt(deadline.reason);
    cutOff.abort();
    await drained;
  }

  async close(): Promise<void> {
    this.phase = "closed";
    this.listener = undefined;
  }
}
