import { json } from "../../../codec/json.ts";
import { exceeds } from "../../../codec/size.ts";
import { WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { isThenable } from "../../../flow/maybe.ts";
import type { Reader } from "../../../http/reader.ts";
import type { Incoming, ItemSink, Reply, Route } from "../../port/calls.ts";
import { isHeaders } from "../../port/message.ts";
import { tooLarge, toWireError, type WireError } from "../../port/wire-error.ts";
import { malformedPack, Packer, type Part, pack, unpack } from "./packing.ts";
import {
  type AnswerFacts,
  answerSlackBytes,
  batchHeader,
  type CallFacts,
  cancelHeader,
  limitHeader,
  perCallHeaders,
} from "./protocol.ts";

/** Whoever a batch's answers wait for. */
export type BatchReader = Pick<Reader, "hasRoom" | "onRoom" | "refusalOf">;

/** So many calls start between two looks at how much the reader has left unread. */
const stride = 16;

/** Runs the batches that one server receives. */
export class BatchRunner {
  readonly #maxMessageBytes: number;
  /** For each batch with calls still running, their cancellations by position. */
  readonly #running = new Map<string, readonly Cancellation[]>();

  constructor(maxMessageBytes: number) {
    this.#maxMessageBytes = maxMessageBytes;
  }

  /** Each answer is written in the turn in which it is ready. Resolves when all are, or to why none was run. */
  async run(
    route: Pick<Route, "call">,
    incoming: Incoming,
    sink: Pick<ItemSink, "write">,
    reader?: BatchReader,
  ): Promise<WireError | undefined> {
    const { [batchHeader]: id = "", [cancelHeader]: positions, [limitHeader]: limit, ...headers } = incoming.headers;
    if (positions !== undefined) {
      const reason = new WirepactError("cancelled", "The caller cancelled the call.");
      for (const position of positions.split(",")) this.#running.get(id)?.[Number(position)]?.cancel(reason);
      return undefined;
    }
    let calls: Part<CallFacts>[];
    try {
      calls = unpack(incoming.body).map(checked);
    } catch (error) {
      return toWireError(error as WirepactError);
    }
    const clientBytes = Number(limit) > 0 ? Number(limit) : Number.POSITIVE_INFINITY;
    const packer = new Packer<Part<AnswerFacts>>(clientBytes, (answers) => void sink.write(pack(answers)));
    const unfinished: PromiseLike<void>[] = [];
    const cancellations = calls.map(() => new Cancellation());
    const answer = (index: number, reply: Reply): void => {
      const part = answerOf(index, reply, clientBytes);
      const error = reader?.refusalOf(part.body.length);
      packer.add(error === undefined ? part : answerOf(index, { error }, clientBytes));
    };
    this.#running.set(id, cancellations);
    incoming.cancellation.onCancel((reason) => {
      for (const cancellation of cancellations) cancellation.cancel(reason);
    });
    const startedAt = performance.now();
    let waitedMs = 0;
    for (let index = 0; index < calls.length; index++) {
      if (reader !== undefined && index % stride === 0 && index > 0) {
        if (unfinished.length > 0) await promiseJobs();
        if (!reader.hasRoom) {
          await roomIn(reader, incoming.cancellation);
          waitedMs = performance.now() - startedAt;
        }
        if (incoming.cancellation.isCancelled) break;
      }
      const { facts, body } = calls[index] as Part<CallFacts>;
      const timeoutMs = facts[0] ?? incoming.timeoutMs;
      const reply = exceeds(body, this.#maxMessageBytes)
        ? { error: tooLarge("input", body, this.#maxMessageBytes) }
        : route.call({
            headers: facts[1] === null ? headers : { ...headers, ...facts[1] },
            contentType: incoming.contentType,
            body,
            timeoutMs: timeoutMs && timeoutMs - waitedMs,
            cancellation: cancellations[index] as Cancellation,
          });
      if (isThenable(reply)) unfinished.push(reply.then((ready) => answer(index, ready)));
      else answer(index, reply);
    }
    if (unfinished.length > 0) await Promise.all(unfinished);
    this.#running.delete(id);
    packer.flush();
    return undefined;
  }
}

/** Lets handlers that need no I/O answer, without giving up the turn. A tick comes after the promise jobs. */
async function promiseJobs(): Promise<void> {
  await undefined;
  await new Promise((resolve) => process.nextTick(resolve));
}

function roomIn(reader: BatchReader, cancellation: Cancellation): Promise<void> {
  return new Promise((resolve) => {
    const withdraw = reader.onRoom(resolve);
    cancellation.onCancel(() => resolve(withdraw()));
  });
}

function answerOf(position: number, { error, body: output }: Reply, maxBytes: number): Part<AnswerFacts> {
  const body = error === undefined ? output : json.encode(error);
  if (exceeds(body, error === undefined ? maxBytes : maxBytes + answerSlackBytes / 2))
    return { facts: [position, 1], body: json.encode(tooLarge("output", body, maxBytes)) };
  return { facts: [position, error === undefined ? 0 : 1], body };
}

/** A call cannot bring a header that a proxy in front of the server is trusted to set. */
function checked(part: Part): Part<CallFacts> {
  const [timeoutMs, context] = part.facts;
  const isContext =
    context === null || (isHeaders(context) && Object.keys(context).every((name) => perCallHeaders.has(name)));
  if (!isContext || (timeoutMs !== null && typeof timeoutMs !== "number")) throw malformedPack();
  return part as Part<CallFacts>;
}
