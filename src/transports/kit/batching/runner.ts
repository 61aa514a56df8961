import { json } from "../../../codec/json.ts";
import { exceeds } from "../../../codec/size.ts";
import { WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { isThenable } from "../../../flow/maybe.ts";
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
    const cancellations = calls.map(({ facts: [timeoutMs, context], body }, index) => {
      const answer = (reply: Reply): void => packer.add(answerOf(index, reply, clientBytes));
      const cancellation = new Cancellation();
      const reply = exceeds(body, this.#maxMessageBytes)
        ? { error: tooLarge("input", body, this.#maxMessageBytes) }
        : route.call({
            headers: context === null ? headers : { ...headers, ...context },
            contentType: incoming.contentType,
            body,
            timeoutMs: timeoutMs ?? incoming.timeoutMs,
            cancellation,
            onOverrun: incoming.onOverrun,
          });
      if (isThenable(reply)) unfinished.push(reply.then(answer));
      else answer(reply);
      return cancellation;
    });
    if (unfinished.length > 0) {
      this.#running.set(id, cancellations);
      incoming.cancellation.onCancel((reason) => {
        for (const cancellation of cancellations) cancellation.cancel(reason);
      });
      await Promise.all(unfinished);
      this.#running.delete(id);
    }
    packer.flush();
    return undefined;
  }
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
