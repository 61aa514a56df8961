import { checkOptions } from "../../contract/options.ts";
import type { Semantics } from "../port/semantics.ts";
import type { Transport } from "../port/transport.ts";
import { driver } from "./driver.ts";
import { KafkaLink } from "./link.ts";
import { nameProblems } from "./names.ts";
import { type KafkaOptions, knownOptions, settingsOf } from "./settings.ts";

const semantics = {
  delivery: "at-least-once",
  ordering: "per-partition",
  durability: "durable",
  pubSub: true,
  competing: true,
  nativeRequestReply: false,
  nativeStreaming: false,
  partitioning: true,
  backpressure: true,
  cancellation: true,
} as const satisfies Semantics;

const facets = { publisher: true, subscribe: true, serve: true, client: true } as const;

export type Kafka = Transport<typeof semantics, typeof facets>;

/** Events, calls and streams over Apache Kafka. Each app that uses the value makes its own connections. */
export function kafka(options: KafkaOptions): Kafka {
  checkOptions("kafka()", options, knownOptions);
  const settings = settingsOf(options);
  return {
    name: "kafka",
    semantics,
    facets,
    maxMessageBytes: settings.maxMessageBytes,
    check: (plan) => nameProblems(plan, settings),
    link(plan): KafkaLink {
      // No sooner, since a harness that is like Kafka must work where the driver cannot load, as under Jest.
      driver();
      return new KafkaLink(plan, settings);
    },
  };
}
