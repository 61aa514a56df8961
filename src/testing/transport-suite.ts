import { checkOptions } from "../contract/options.ts";
import type { Semantics } from "../transports/port/semantics.ts";
import type { Transport } from "../transports/port/transport.ts";
import { type Scenario, scenariosOf } from "./scenario.ts";
import { asyncContextScenarios } from "./transport/async-context.ts";
import { backpressureScenarios } from "./transport/backpressure.ts";
import { batchScenarios } from "./transport/batches.ts";
import { callScenarios } from "./transport/calls.ts";
import { cancellationScenarios } from "./transport/cancellation.ts";
import { deliveryScenarios, durabilityScenarios } from "./transport/delivery.ts";
import { competingScenarios, pubSubScenarios } from "./transport/events.ts";
import { lifecycleScenarios } from "./transport/lifecycle.ts";
import { nestingScenarios } from "./transport/nesting.ts";
import { orderingScenarios, partitioningScenarios } from "./transport/ordering.ts";
import { overrunScenarios } from "./transport/overrun.ts";
import { type Plays, Rig, type Topic, type TransportFixture } from "./transport/rig.ts";
import { streamScenarios } from "./transport/streams.ts";
import { trustScenarios } from "./transport/trust.ts";
import { versionScenarios } from "./transport/versions.ts";

export interface TransportSuiteOptions {
  /** How long a scenario waits for any one thing before it fails. Default: 30 s. */
  readonly timeoutMs?: number;
}

const topics: Record<string, Topic> = {
  calls: callScenarios,
  streams: streamScenarios,
  pubSub: pubSubScenarios,
  competing: competingScenarios,
  delivery: deliveryScenarios,
  durability: durabilityScenarios,
  ordering: orderingScenarios,
  partitioning: partitioningScenarios,
  batches: batchScenarios,
  backpressure: backpressureScenarios,
  cancellation: cancellationScenarios,
  overrun: overrunScenarios,
  trust: trustScenarios,
  versions: versionScenarios,
  asyncContext: asyncContextScenarios,
  nesting: nestingScenarios,
  lifecycle: lifecycleScenarios,
};

/**
 * What a transport with these semantics must do: each claim adds scenarios. `create` is called once for each. Every
 * scenario makes up its own names, so all may share one broker.
 */
export function transportSuite<Server extends Transport>(
  semantics: Semantics,
  create: () => TransportFixture<Server> | Promise<TransportFixture<Server>>,
  options: TransportSuiteOptions = {},
): Scenario[] {
  checkOptions("transportSuite()", options, { timeoutMs: true });
  const { timeoutMs = 30_000 } = options;
  async function stage(play: Plays[string]): Promise<void> {
    const rig = new Rig(await create(), semantics, timeoutMs);
    try {
      await play(rig);
    } finally {
      await rig.dispose();
    }
  }
  return Object.entries(topics).flatMap(([topic, scenariosFor]) => scenariosOf(scenariosFor(semantics), stage, topic));
}
