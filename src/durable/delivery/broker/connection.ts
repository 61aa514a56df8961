import { setMaxListeners } from "node:events";
import { hasCode, messageOf } from "../../../contract/errors.ts";
import { Loop, Outage } from "../../../flow/loop.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import type { Link, Plan, Readiness, Transport } from "../../../transports/port/transport.ts";
import { idleMs } from "../../pipeline.ts";

/** How long `start` waits for a broker that neither answers nor refuses. */
const startMs = 10_000;
const closeMs = 750;
const permanentCodes = ["invalid_config", "missing_driver", "unauthenticated", "permission_denied"] as const;

/** Gives the same object for as long as the link need not change. A plan with `workers` is told to listen. */
export type Planner = () => Promise<Plan>;

/** Keeps a link to a broker that may be away at first, and replaces it when its plan changes. Once open, it mends itself. */
export class Connection {
  readonly #transport: Transport;
  readonly #planner: Planner;
  readonly #outage: Outage;
  #loop: Loop | undefined;
  #current: { readonly plan: Plan; readonly link: Link; isOpen: boolean } | undefined;
  #failure = "It has not answered yet.";
  #waiters: ((error?: unknown) => void)[] = [];

  constructor(transport: Transport, planner: Planner, subject: string, { logger }: Pick<Plan, "logger">) {
    this.#transport = transport;
    this.#planner = planner;
    this.#outage = new Outage(subject, logger);
  }

  /** It is `undefined` until the broker has been reached. */
  get link(): Link | undefined {
    return this.#current?.isOpen ? this.#current.link : undefined;
  }

  get whyNoLink(): string {
    return `There is no connection to ${this.#transport.name}. ${this.#failure}`;
  }

  /** Waits for the first try, and rejects only for what cannot mend itself. */
  async start(): Promise<void> {
    this.#loop = new Loop({ step: (stopping) => this.#step(stopping), outage: this.#outage });
    const error = await this.refresh();
    if (permanentCodes.some((code) => hasCode(error, code))) throw error;
  }

  /** Asks for the plan again. Resolves, in a bounded time, to the error if following it failed. */
  async refresh(): Promise<unknown> {
    if (this.#loop === undefined) return undefined;
    let error: unknown;
    const tried = new Promise((resolve) => this.#waiters.push(resolve)).then((failure) => {
      error = failure;
    });
    this.#loop.wake();
    await finishesBefore(tried, AbortSignal.timeout(startMs));
    return error;
  }

  async readiness(): Promise<Readiness> {
    return (await this.link?.readiness()) ?? { state: "not-ready", detail: this.whyNoLink };
  }

  async stop(deadline: AbortSignal): Promise<void> {
    const loop = this.#loop;
    this.#loop = undefined;
    await loop?.stop();
    for (const waiter of this.#waiters.splice(0)) waiter();
    await this.#drop(deadline);
  }

  async #step(stopping: AbortSignal): Promise<number> {
    const waiters = this.#waiters.splice(0);
    const following = this.#follow(stopping);
    try {
      await finishesBefore(following, stopping);
      return idleMs;
    } catch (error) {
      this.#failure = messageOf(error);
      for (const waiter of waiters) waiter(error);
      throw error;
    } finally {
      for (const waiter of waiters) waiter();
    }
  }

  async #follow(stopping: AbortSignal): Promise<void> {
    const plan = await this.#planner();
    if (plan === this.#current?.plan) return;
    await this.#drop(closingDeadline());
    if (stopping.aborted) return;
    const current = { plan, link: this.#transport.link(plan), isOpen: false };
    this.#current = current;
    try {
      await current.link.open();
      if (plan.workers && !stopping.aborted) await current.link.listen();
      current.isOpen = true;
    } catch (error) {
      await this.#drop(AbortSignal.abort());
      throw error;
    }
  }

  async #drop(deadline: AbortSignal): Promise<void> {
    const link = this.#current?.link;
    this.#current = undefined;
    try {
      await link?.drain(deadline);
    } finally {
      await link?.close(closingDeadline());
    }
  }
}

/** Each of a link's consumers may wait on it. */
function closingDeadline(): AbortSignal {
  const deadline = AbortSignal.timeout(closeMs);
  setMaxListeners(0, deadline);
  return deadline;
}
