import { setMaxListeners } from "node:events";
import { appStopping, WirepactError } from "../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { AppReadiness, Link, Plan, Transport } from "../../transports/port/transport.ts";
import { inCleanContext } from "../handler/async-context.ts";
import { linkWithTelemetry } from "../telemetry/link.ts";
import { faultProblems, startRefusal, twiceServedProblems } from "./checks.ts";
import type { Host, Registration } from "./host.ts";

export interface StartOptions {
  /** False starts only what sending needs: nothing is handled, relayed or advertised. Default: true. */
  readonly workers?: boolean;
}

export interface StopOptions {
  /** How long running handlers, or a start in progress, get before they are interrupted. Closing adds at most 2 s. Default: 10 s. */
  readonly timeoutMs?: number;
}

type Phase = "idle" | "opening" | "listening" | "running" | "draining" | "closing";

const closeMs = { min: 500, max: 2000 };

/** Takes an app's links through idle, opening, listening, running, draining and closing. Only a failed start repeats. */
export class Lifecycle {
  readonly #host: Host;
  readonly #registrations: Registration[] = [];
  #links = new Map<Transport, Link>();
  #phase: Phase = "idle";
  #starting: Promise<void> | undefined;
  #stopping: Promise<void> | undefined;
  /** Aborts when a stop has waited as long as it may for the start. */
  readonly #overdue = new AbortController();

  constructor(host: Host) {
    this.#host = host;
  }

  register(registration: Registration): void {
    if (this.#starting !== undefined) {
      throw new WirepactError("invalid_config", `App "${this.#host.name}" has started. Register before start().`);
    }
    this.#registrations.push(registration);
  }

  linkTo(via: Transport): Link {
    const phase = this.#phase;
    const link = phase === "opening" || phase === "closing" ? undefined : this.#links.get(via);
    if (link !== undefined) return link;
    throw new WirepactError("not_running", `App "${this.#host.name}" is not running. Await its start() first.`);
  }

  async start(options: StartOptions = {}): Promise<void> {
    checkOptions("start()", options, { workers: "boolean" }, "invalid_argument");
    const { workers = true } = options;
    if (this.#stopping !== undefined) {
      // Stopping closes what handlers hold on to, such as a store's prepared statements.
      const message = `App "${this.#host.name}" has been stopped, and cannot start again. Make a new one.`;
      throw new WirepactError("not_running", message);
    }
    // Background work must not inherit the context of whoever started the app.
    this.#starting ??= inCleanContext(() => this.#start(workers)).catch((error: unknown) => {
      this.#starting = undefined;
      throw error;
    });
    return this.#starting;
  }

  async stop(options: StopOptions = {}): Promise<void> {
    checkOptions("stop()", options, { timeoutMs: true }, "invalid_argument");
    const { timeoutMs = 10_000 } = options;
    wholeNumber("timeoutMs", timeoutMs, { min: 0, max: maxTimerMs, code: "invalid_argument" });
    this.#stopping ??= this.#stop(timeoutMs);
    await this.#stopping;
  }

  async readiness(): Promise<AppReadiness> {
    const asked = [...this.#links].map(async ([{ name }, link]) => ({ name, ...(await link.readiness()) }));
    const transports = await Promise.all(asked);
    const ready = this.#phase === "running" && transports.every(({ state }) => state !== "not-ready");
    return { ready, state: ready ? "ready" : "not-ready", transports };
  }

  async #start(workers: boolean): Promise<void> {
    const plans = this.#plans(workers);
    const problems = [
      ...this.#registrations.flatMap((registration) => registration.problems),
      ...faultProblems(this.#registrations),
      ...plans.flatMap(([via, plan]) => twiceServedProblems(via, plan)),
      ...plans.flatMap(([via, plan]) => via.check?.(plan) ?? []),
    ];
    if (problems.length > 0) throw startRefusal(this.#host.name, problems);
    try {
      this.#phase = "opening";
      for (const [via, plan] of plans) this.#links.set(via, linkWithTelemetry(via, plan));
      await this.#step((link) => link.open());
      this.#phase = "listening";
      if (workers) await this.#step((link) => link.listen());
      this.#phase = "running";
    } catch (error) {
      await this.#shutDown(0);
      throw error;
    }
  }

  /** A step of the start. One that a stop cuts short may still open something, so its links are closed again after it. */
  async #step(step: (link: Link) => Promise<void>): Promise<void> {
    const links = [...this.#links.values()];
    const stepped = onAll(links, step);
    if (await finishesBefore(stepped, this.#overdue.signal)) return;
    const closeAgain = (): Promise<void> => this.#within(links, 0, (link, deadline) => link.close(deadline));
    stepped.then(closeAgain, closeAgain);
    throw new WirepactError("cancelled", `App "${this.#host.name}" was stopped before it had started.`);
  }

  async #stop(timeoutMs: number): Promise<void> {
    const endsAt = performance.now() + timeoutMs;
    const timer = setTimeout(() => this.#overdue.abort(), timeoutMs);
    await Promise.allSettled([this.#starting]);
    clearTimeout(timer);
    await this.#shutDown(Math.max(0, endsAt - performance.now()));
  }

  #plans(workers: boolean): [Transport, Plan][] {
    const { name: app, logger, codecs, admissions } = this.#host;
    return [...new Set(this.#registrations.map(({ via }) => via))].map((via) => {
      const own = this.#registrations.filter((registration) => registration.via === via);
      const channels = [...new Set(own.flatMap((registration) => registration.channels ?? []))];
      const consumers = own.flatMap((registration) => registration.consumers ?? []);
      const schedules = own.flatMap((registration) => registration.schedules ?? []);
      const served = own.flatMap((registration) => registration.served ?? []);
      const called = [...new Set(own.flatMap((registration) => registration.called ?? []))];
      const readiness = (): Promise<AppReadiness> => this.readiness();
      return [
        via,
        { app, logger, codecs, admissions, workers, channels, consumers, schedules, served, called, readiness },
      ];
    });
  }

  async #shutDown(timeoutMs: number): Promise<void> {
    const endsAt = performance.now() + timeoutMs;
    const links = [...this.#links.values()];
    if (links.length === 0) return;
    this.#phase = "draining";
    await this.#within(links, timeoutMs, (link, deadline) => link.drain(deadline));
    this.#phase = "closing";
    const leftMs = Math.min(closeMs.max, Math.max(closeMs.min, endsAt - performance.now()));
    await this.#within(links, leftMs, (link, deadline) => link.close(deadline));
    this.#links = new Map();
    this.#phase = "idle";
  }

  /** One link's failure to stop must not keep the others open. */
  async #within(
    links: readonly Link[],
    ms: number,
    step: (link: Link, deadline: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const deadline = new AbortController();
    setMaxListeners(0, deadline.signal);
    const timer = setTimeout(() => deadline.abort(appStopping()), ms);
    await onAll(links, (link) => step(link, deadline.signal)).catch((err: unknown) =>
      this.#host.logger.error({ err }, "A transport did not stop cleanly."),
    );
    clearTimeout(timer);
  }
}

/** Waits for every link before it throws, so that none is still opening when the others are closed. */
async function onAll(links: readonly Link[], step: (link: Link) => Promise<void>): Promise<void> {
  const results = await Promise.allSettled(links.map(async (link) => step(link)));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}
