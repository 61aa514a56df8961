import { randomUUID } from "node:crypto";
import type { Body } from "../../../codec/codec.ts";
import { json } from "../../../codec/json.ts";
import { WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { inMicrotask } from "../../../flow/microtask.ts";
import type { ItemSource, Reply, Request } from "../../port/calls.ts";
import type { Headers } from "../../port/message.ts";
import { internalError, readWireError } from "../../port/wire-error.ts";
import { Packers, pack, unpack } from "./packing.ts";
import {
  type AnswerFacts,
  batchHeader,
  type CallFacts,
  cancelHeader,
  limitHeader,
  perCallHeaders,
} from "./protocol.ts";

/** How a transport sends one call, and a batch, whose answers come back as a stream of packs. */
export interface Sender {
  readonly maxMessageBytes: number;
  call(request: Request): Promise<Reply>;
  open(batch: Request): ItemSource;
}

interface Queued {
  readonly request: Request;
  readonly body: Body;
  readonly context: Headers | undefined;
  readonly resolve: (reply: Reply | Promise<Reply>) => void;
  readonly reject: (error: unknown) => void;
}

const cancelMs = 5000;

/**
 * Sends together the calls of one turn that have the same operation and the same user's headers. Those travel as the
 * request's own path and headers, so a gateway that routes or authorises by them still sees the truth.
 */
export class Batcher {
  readonly #sender: Sender;
  readonly #packers: Packers<Queued>;

  constructor(sender: Sender) {
    this.#sender = sender;
    this.#packers = new Packers(sender.maxMessageBytes, (queued) => this.#send(queued), { hasHeadStart: true });
  }

  call(request: Request): Promise<Reply> {
    let key = request.operation.fullName;
    let context: Record<string, string> | undefined;
    for (const name in request.headers) {
      const value = request.headers[name] as string;
      if (!perCallHeaders.has(name)) key += `\n${name}:${value}`;
      else context = { ...context, [name]: value };
    }
    return new Promise((resolve, reject) =>
      this.#packers.for(key).add({ request, body: request.body, context, resolve, reject }, context),
    );
  }

  /** Hands over the calls that are still gathering, so that closing the sender ends them too. */
  flush(): void {
    this.#packers.flush();
  }

  #send(queued: readonly Queued[]): void {
    const calls = queued.filter(({ request }) => !request.cancellation.isCancelled);
    const [first] = calls;
    if (calls.length > 1) void this.#run(calls);
    else first?.resolve(this.#sender.call(first.request));
  }

  async #run(calls: readonly Queued[]): Promise<void> {
    const { request: first } = calls[0] as Queued;
    const shared = Object.fromEntries(Object.entries(first.headers).filter(([name]) => !perCallHeaders.has(name)));
    const limit = String(this.#sender.maxMessageBytes);
    const base = { ...first, headers: { ...shared, [batchHeader]: randomUUID(), [limitHeader]: limit } };
    const cancellation = new Cancellation();
    const waiting: (Queued | undefined)[] = [...calls];
    let left = calls.length;
    let timeoutMs = 0;
    const leaving: number[] = [];
    // One signal often cancels many calls, or all that are left.
    const tellServer = (): void => void (left > 0 && this.#cancel(base, leaving.splice(0)));
    const parts = calls.map(({ request, body, context }, index) => {
      timeoutMs = Math.max(timeoutMs, request.timeoutMs ?? 0);
      request.cancellation.onCancel((reason) => {
        if (waiting[index] === undefined) return;
        waiting[index] = undefined;
        if (--left === 0) cancellation.cancel(reason);
        // The server has each call's deadline, and needs no word of that.
        else if ((reason as WirepactError).code !== "timeout" && leaving.push(index) === 1) inMicrotask(tellServer);
      });
      return { facts: [request.timeoutMs ?? null, context ?? null] satisfies CallFacts, body };
    });
    let failure: unknown;
    try {
      const answers = this.#sender.open({ ...base, body: pack(parts), timeoutMs, cancellation });
      for (let packs = await answers.read(); packs !== undefined; packs = await answers.read()) {
        for (const { facts, body } of packs.flatMap(unpack)) {
          const [index, isError] = facts as AnswerFacts;
          const call = Number.isInteger(index) ? waiting[index] : undefined;
          if (call === undefined) continue;
          call.resolve(
            isError ? { error: readWireError(json.decode(body)) ?? internalError } : { error: undefined, body },
          );
          waiting[index] = undefined;
          left--;
        }
      }
    } catch (error) {
      failure = error;
      cancellation.cancel(error);
    }
    if (left === 0) return;
    failure ??= new WirepactError(
      "unavailable",
      `The batch ended with no answer to "${first.operation.fullName}". It may have run.`,
    );
    for (const call of waiting.splice(0)) call?.reject(failure);
  }

  /** Behind a load balancer this may reach another instance, and the handler then runs to its deadline. */
  #cancel(batch: Request, positions: readonly number[]): void {
    const cancellation = new Cancellation();
    const timer = setTimeout(
      () => cancellation.cancel(new WirepactError("timeout", "The cancel got no answer.")),
      cancelMs,
    );
    const headers = { ...batch.headers, [cancelHeader]: positions.join() };
    const answers = this.#sender.open({ ...batch, headers, body: pack([]), timeoutMs: cancelMs, cancellation });
    const drain = async (): Promise<void> => {
      while ((await answers.read()) !== undefined);
    };
    void drain()
      .catch(() => {})
      .finally(() => clearTimeout(timer));
  }
}
