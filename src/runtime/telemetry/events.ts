import type { Attributes } from "@opentelemetry/api";
import { andThen, type MaybePromise } from "../../flow/maybe.ts";
import { type Attempt, type Consumer, isSplit, type Outcome, retryDelayMs } from "../../transports/port/consumer.ts";
import { type Dispatch, headerNames, type Message } from "../../transports/port/message.ts";
import type { Schedule, Tick } from "../../transports/port/schedule.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { spanning } from "./ending.ts";
import type { Instruments, Traced } from "./instruments.ts";

function attributesOf({ name }: Transport, operation: "send" | "process", channel: string): Attributes {
  return {
    "messaging.system": name === "kafka" || name === "rabbitmq" ? name : `wirepact.${name}`,
    "messaging.operation.name": operation,
    "messaging.operation.type": operation,
    "messaging.destination.name": channel,
  };
}

interface Sending {
  readonly traced: Traced;
  /** With the span's headers. */
  readonly messages: readonly Message[];
  count(): void;
}

/** One span covers a publish, and is the parent of each attempt at each of its messages. There is at least one. */
function beginSend(
  instruments: Instruments,
  via: Transport,
  messages: readonly Message[],
  { availableAt, delayMs = 0 }: Dispatch,
): Sending {
  const first = messages[0] as Message;
  const attributes = attributesOf(via, "send", first.channel);
  const traced = instruments.begin({
    name: `send ${first.channel}`,
    kind: "PRODUCER",
    attributes,
    details:
      messages.length === 1
        ? { "messaging.message.id": first.id }
        : { "messaging.batch.message_count": messages.length },
    headers: first.headers,
    duration: instruments.durations.send,
  });
  const headers = { ...traced.headers, [headerNames.dueAt]: String(Math.max(availableAt ?? 0, Date.now() + delayMs)) };
  return {
    traced,
    messages: messages.map((message) => ({ ...message, headers })),
    count: () => instruments.counters.sent.add(messages.length, attributes),
  };
}

export function tracedSend(
  instruments: Instruments,
  via: Transport,
  given: readonly Message[],
  dispatch: Dispatch,
  send: (messages: readonly Message[]) => MaybePromise<void>,
): MaybePromise<void> {
  if (given.length === 0) return send(given);
  const { traced, messages, count } = beginSend(instruments, via, given, dispatch);
  return andThen(
    spanning(traced, () => send(messages)),
    count,
  );
}

/** A replica that loses the race for a tick never ends its span, so each tick is exported once. */
export function tracedSchedule(instruments: Instruments, via: Transport, schedule: Schedule): Schedule {
  async function prepare(at: number): Promise<Tick> {
    const tick = await schedule.prepare(at);
    const { traced, messages, count } = beginSend(instruments, via, tick.messages, tick.dispatch);
    function onWritten(): void {
      traced.end(undefined);
      count();
    }
    return { ...tick, messages, onWritten };
  }
  return { ...schedule, prepare };
}

export function tracedConsumer(instruments: Instruments, via: Transport, consumer: Consumer): Consumer {
  const { channel, group, retry } = consumer;
  const { durations, counters } = instruments;
  const attributes = {
    ...attributesOf(via, "process", channel),
    ...(group && { "messaging.consumer.group.name": group }),
  };
  const onDeadLetter = (): void => counters.deadLetters.add(1, attributes);

  async function attempt(given: Attempt): Promise<Outcome> {
    const { message, number, batch, onRead, isAhead } = given;
    const startedAt = Date.now();
    if (onRead !== undefined) {
      const outcome = await consumer.attempt(given);
      return isAhead || outcome.kind === "handled" ? outcome : counted(given, startedAt, outcome);
    }
    const traced = instruments.begin({
      name: `process ${channel}`,
      kind: "CONSUMER",
      attributes,
      linked: batch?.map((reading) => reading.message.headers),
      details: batch
        ? { "messaging.batch.message_count": batch.length }
        : {
            "messaging.message.id": message.id,
            "messaging.message.conversation_id": message.headers[headerNames.correlationId] ?? message.id,
            "wirepact.attempt": number,
          },
      headers: message.headers,
      duration: durations.process,
    });
    const inner: Attempt = { ...given, onDeadLetter, message: { ...message, headers: traced.headers } };
    return counted(given, startedAt, await spanning(traced, () => consumer.attempt(inner), errorTypeIn));
  }

  function counted(given: Attempt, startedAt: number, outcome: Outcome): Outcome {
    if (outcome.kind === "failed" && isSplit(outcome, given, consumer)) return outcome;
    const isFirst = given.number === 1 && !(outcome.kind === "failed" && outcome.isSnooze);
    for (const { message } of isFirst ? (given.batch ?? [given]) : []) {
      const lagMs = startedAt - Number(message.headers[headerNames.dueAt]);
      // A fault has the headers of the message that failed.
      if (Number.isFinite(lagMs) && message.headers[headerNames.fault] === undefined) {
        durations.lag.record(Math.max(0, lagMs) / 1000, attributes);
      }
    }
    if (outcome.kind === "failed") {
      const again = outcome.isSnooze ? "snoozes" : "retries";
      const counter = counters[retryDelayMs(outcome, given.number, retry) === undefined ? "deadLetters" : again];
      counter.add(given.batch?.length ?? 1, attributes);
    }
    return outcome;
  }

  return { ...consumer, attempt };
}

export function errorTypeIn(outcome: Outcome): string | undefined {
  if (outcome.kind !== "failed") return outcome.kind === "handled" ? undefined : "cancelled";
  if (outcome.isSnooze) return undefined;
  return outcome.refusal?.code ?? (outcome.isUncertain ? "timeout" : "internal");
}
