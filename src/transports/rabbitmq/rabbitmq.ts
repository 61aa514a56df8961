import type { Problem } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import requireAmqplib from "../../flow/drivers/amqplib.cjs";
import { loadDriver } from "../../flow/drivers/load.ts";
import { packedLink } from "../kit/batching/packed-link.ts";
import type { Semantics } from "../port/semantics.ts";
import type { Plan, Transport } from "../port/transport.ts";
import type { Driver } from "./connection.ts";
import { RabbitmqLink } from "./link.ts";
import { knownOptions, type RabbitmqOptions, type Settings, settingsOf } from "./settings.ts";

const semantics = {
  delivery: "at-least-once",
  ordering: "per-channel",
  durability: "durable",
  pubSub: true,
  competing: true,
  nativeRequestReply: false,
  nativeStreaming: false,
  partitioning: false,
  backpressure: true,
  cancellation: true,
} as const satisfies Semantics;

const facets = { publisher: true, subscribe: true, serve: true, client: true } as const;

export type Rabbitmq = Transport<typeof semantics, typeof facets>;

/** Events, calls and streams through a RabbitMQ broker. Each app that uses the value makes its own connections. */
export function rabbitmq(options: RabbitmqOptions): Rabbitmq {
  checkOptions("rabbitmq()", options, knownOptions);
  const settings = settingsOf(options);
  const driver = loadDriver<Driver>(requireAmqplib, "rabbitmq()");
  return {
    name: "rabbitmq",
    semantics,
    facets,
    maxMessageBytes: settings.maxMessageBytes,
    check: (plan) => problemsOf(plan, settings),
    link: (plan) =>
      packedLink(
        plan,
        options.batch === true,
        settings.maxMessageBytes,
        (packed) => new RabbitmqLink(driver, settings, packed),
      ),
  };
}

/** The broker would take a message back from a handler that outlasts its patience, again and again. */
function problemsOf({ consumers }: Plan, { consumerTimeoutMs, holdMs }: Settings): Problem[] {
  const mostMs = consumerTimeoutMs - holdMs;
  return consumers
    .filter(({ purpose, timeoutMs }) => purpose === "event" && timeoutMs > mostMs)
    .map(({ channel, timeoutMs }) => ({
      subject: `subscribe("${channel}")`,
      message: `Its timeoutMs is ${timeoutMs}, but RabbitMQ's consumer timeout leaves a handler ${mostMs} ms.`,
      remedy: "Lower timeoutMs, or raise both the broker's consumer_timeout and the consumerTimeoutMs option.",
    }));
}
