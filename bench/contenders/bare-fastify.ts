import fastify from "fastify";
import { type Dispatcher, Pool } from "undici";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Receipt } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";

const path = "/orders/place";
const headers = { "content-type": "application/json" };

export function server(desk: Desk): Promise<string> {
  return fastify({ bodyLimit: 4 * 1024 * 1024 })
    .post(path, (request, reply) => void reply.send(Receipt.parse(desk.place(Order.parse(request.body)))))
    .listen({ host: "127.0.0.1", port: 0 });
}

/** `dispatch` is undici's quickest way: it makes no stream for the answer. */
export async function client(origin: string): Promise<Caller> {
  const pool = new Pool(origin, { connections: 256, headersTimeout: 0, bodyTimeout: 0 });
  return {
    place: (order) =>
      new Promise((resolve, reject) => {
        pool.dispatch({ path, method: "POST", headers, body: JSON.stringify(order) }, new Answer(resolve, reject));
      }),
  };
}

class Answer implements Dispatcher.DispatchHandler {
  readonly #resolve: (receipt: Receipt) => void;
  readonly #reject: (error: Error) => void;
  readonly #chunks: Buffer[] = [];
  #status = 0;

  constructor(resolve: (receipt: Receipt) => void, reject: (error: Error) => void) {
    this.#resolve = resolve;
    this.#reject = reject;
  }

  /** By this method undici tells a handler of the current kind from one of the deprecated kind. */
  onRequestStart(): void {}

  onResponseStart(_controller: unknown, status: number): void {
    this.#status = status;
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    this.#chunks.push(chunk);
  }

  onResponseEnd(): void {
    const text = String(this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks));
    if (this.#status === 200) this.#resolve(JSON.parse(text));
    else this.#reject(new Error(`The server answered ${this.#status}: ${text}`));
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.#reject(error);
  }
}
