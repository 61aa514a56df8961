import { isSameValue } from "../../../codec/values.ts";
import { messageOf } from "../../../contract/errors.ts";
import { Fifo } from "../../../flow/fifo.ts";
import { newId } from "../../../flow/ids.ts";
import { type Attempt, alreadyHandled, type Consumer, handled, hopeless, type Outcome } from "../../port/consumer.ts";
import { isHeaders, isMessageId, type Message } from "../../port/message.ts";
import { HandlerPool, type Job } from "../handler-pool.ts";
import { malformedPack, pack, unpack } from "./packing.ts";
import { batchHeader } from "./protocol.ts";

/** One message that holds several of the same channel. */
export function packOf(messages: readonly Message[]): Message {
  const parts = messages.map(({ id, contentType, headers, body }, index) => ({
    facts: [id, contentType, isSameValue(headers, messages[index - 1]?.headers) ? null : headers],
    body,
  }));
  return {
    id: newId(),
    channel: (messages[0] as Message).channel,
    key: undefined,
    headers: { [batchHeader]: "1" },
    contentType: "application/octet-stream",
    body: pack(parts),
  };
}

/** Throws `malformed` or `too_large`. */
function messagesIn(message: Message): Message[] {
  if (message.headers[batchHeader] === undefined) return [message];
  let headers: unknown;
  return unpack(message.body).map(({ facts: [id, contentType, own], body }) => {
    headers = own ?? headers;
    if (!isMessageId(id) || typeof contentType !== "string" || !isHeaders(headers)) throw malformedPack();
    return { id, channel: message.channel, key: undefined, headers: { ...headers }, contentType, body };
  });
}

/** Makes a consumer of requests or replies take packs too. */
export function unpacking(consumer: Consumer): Consumer {
  const take = consumer.purpose === "reply" ? atOnce(consumer) : pooled(consumer);
  return {
    ...consumer,
    attempt(attempt): Promise<Outcome> {
      try {
        return take(messagesIn(attempt.message), attempt);
      } catch (error) {
        return Promise.resolve(hopeless(messageOf(error)));
      }
    },
  };
}

type Take = (messages: readonly Message[], whole: Attempt) => Promise<Outcome>;

/** Taking a reply never waits. Its cancellation may last as long as the link, so nothing may listen to it. */
function atOnce(consumer: Consumer): Take {
  return (messages, { number, cancellation }) => {
    for (const message of messages) void consumer.attempt({ message, number, cancellation });
    return alreadyHandled;
  };
}

/** A pack is settled when all of its messages are, and they share the consumer's concurrency with every other. */
function pooled(consumer: Consumer): Take {
  const waiting = new Fifo<Job>();
  const pool = new HandlerPool(consumer.concurrency ?? 1, () => waiting.shift());
  return (messages, { number, cancellation }) =>
    new Promise((resolve) => {
      let left = messages.length;
      let worst = handled;
      const settle = (outcome: Outcome): void => {
        if (worst.kind === "handled") worst = outcome;
        if (--left === 0) resolve(worst);
      };
      if (left === 0) resolve(worst);
      for (const message of messages) {
        waiting.push(() => {
          const outcome = consumer.attempt({ message, number, cancellation });
          return outcome === alreadyHandled ? settle(handled) : outcome.then(settle);
        });
      }
      pool.fill();
    });
}
