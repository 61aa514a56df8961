import type { Admin, Connection } from "@platformatic/kafka";
import { inMicrotask } from "../../flow/microtask.ts";
import { onAbort } from "../../flow/shared-signal.ts";
import { driver } from "./driver.ts";
import { failureOf, stopped, unreachable } from "./errors.ts";
import { type Address, labelOf } from "./settings.ts";

export const requestTimeoutMs = 15_000;
const slowMs = 1000;

export type DriverClient = Pick<Admin, "connections" | "closed"> & { close(): Promise<void> };
export type Exchange<Response> = (connection: Connection) => Promise<Response>;

/**
 * One of the driver's clients, whose calls end in time and fail in Wirepact's words. The driver keeps a connection
 * after a timeout, and closes one only once it has drained, so a hung broker's connections are ended here.
 */
export class Client<Inner extends DriverClient> {
  readonly #inner: Inner;
  readonly #findGone: () => Promise<readonly string[]>;
  readonly #stopListening: () => void;
  /** Each with the label of its broker. */
  readonly #connections = new Map<Connection, string>();

  /** `findGone` gives the labels of the brokers that the cluster has given up on. */
  constructor(inner: Inner, closing: AbortSignal, findGone: () => Promise<readonly string[]>) {
    this.#inner = inner;
    this.#findGone = findGone;
    this.#stopListening = onAbort(closing, () => this.close());
    if (closing.aborted) this.close();
    inner.connections.on("connecting", ({ connection, broker }) => {
      this.#connections.set(connection, labelOf(broker));
      const drop = (): void => inMicrotask(() => this.#drop(connection));
      connection.on("error", drop).on("close", drop);
    });
  }

  /** `action` completes "Kafka refused to ...". */
  ask<Result>(action: string, call: (inner: Inner) => Promise<Result>, timeoutMs = requestTimeoutMs): Promise<Result> {
    if (this.#inner.closed) return Promise.reject(stopped());
    return new Promise((resolve, reject) => {
      let waitedMs = 0;
      const watch = setInterval(() => {
        waitedMs += slowMs;
        if (waitedMs < timeoutMs) return void this.#dropGone();
        clearInterval(watch);
        reject(unreachable(`It did not ${action} within ${timeoutMs} ms`));
        for (const connection of this.#connections.keys()) this.#drop(connection);
      }, slowMs);
      new Promise<Result>((settle) => settle(call(this.#inner)))
        .then(resolve, (error: unknown) => reject(failureOf(error, action)))
        .finally(() => clearInterval(watch));
    });
  }

  /** Makes one of the driver's requests, of one broker. */
  request<Response>(action: string, to: Address, exchange: Exchange<Response>, timeoutMs?: number): Promise<Response> {
    return this.ask(action, async ({ connections }) => exchange(await connections.get(to)), timeoutMs);
  }

  /** Fails the calls in progress, and all later ones. */
  close(): void {
    this.#stopListening();
    this.#inner.close().catch(() => {});
    for (const connection of this.#connections.keys()) this.#drop(connection);
  }

  async #dropGone(): Promise<void> {
    const gone = await this.#findGone().catch((): readonly string[] => []);
    for (const [connection, label] of this.#connections) if (gone.includes(label)) this.#drop(connection);
  }

  #drop(connection: Connection): void {
    if (!this.#connections.delete(connection)) return;
    connection.close(() => {});
    connection.socket?.destroy();
  }
}

/** The driver throws for any error code in a response, even one for only a part of it. Any other error is thrown again. */
export function responseIn<Response>(error: unknown): Response {
  if (error instanceof driver().ResponseError) return Reflect.get(error, "response");
  throw error;
}
