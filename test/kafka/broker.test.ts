import { afterAll, beforeEach, describe, test } from "vitest";
import { kafka } from "wirepact/kafka";
import { transportSuite } from "wirepact/testing";
import { expectBoundedFlood } from "../limits/flood.ts";
import { expectOneKeyToFillBatches } from "../support/hot-key.ts";
import { clusterScenarios } from "./clusters.ts";
import { broker, closeBroker, openBroker } from "./fixtures.ts";
import { groupScenarios } from "./groups.ts";
import { outageScenarios } from "./outages.ts";
import { recordScenarios } from "./records.ts";
import { topicScenarios } from "./topics.ts";

// A broker is slow to start, so every scenario that needs one is run from here.
let opening: Promise<void> | undefined;
beforeEach(() => (opening ??= openBroker()));
afterAll(closeBroker);

describe("conformance", () => {
  const via = () => kafka({ brokers: broker.server.brokers, partitions: 3 });
  const { semantics } = kafka({ brokers: "127.0.0.1" });
  for (const { name, run } of transportSuite(semantics, () => ({ server: via, client: via })))
    test.concurrent(name, ({ expect }) => expect(run()).resolves.toBeUndefined());
});

test("one key fills whole batches", () => expectOneKeyToFillBatches(kafka({ brokers: broker.server.brokers })));
describe("records", recordScenarios);
describe("topics and connections", topicScenarios);
describe("what a cluster asks of its clients", clusterScenarios);
describe("groups", groupScenarios);
test("a slow consumer and an unawaited flood take bounded memory", () =>
  expectBoundedFlood("kafka", broker.server.brokers));
describe("outages", outageScenarios);
