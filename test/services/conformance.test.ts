import { describe, expect, test } from "vitest";
import { memory } from "wirepact/memory";
import { transportSuite } from "wirepact/testing";
import { broker, brokerSemantics } from "./broker.ts";
import { altered, tampered } from "./fixtures.ts";

function suiteOf(make, options) {
  const create = () => {
    const via = make();
    return { server: () => via, client: () => via };
  };
  return transportSuite(make().semantics, create, options);
}

describe.each([
  ["memory", () => memory()],
  ["memory with serialize: false", () => memory({ serialize: false })],
  ["an at-least-once, durable, partitioned transport", broker],
])("%s", (_, make) => {
  for (const { name, run } of suiteOf(make)) test(name, () => expect(run()).resolves.toBeUndefined());
});

const claiming = (via, semantics) => altered(via, { semantics });
const withConsumers = (via, change) =>
  altered(via, { plan: (plan) => ({ ...plan, consumers: plan.consumers.map((own) => changed(own, change(own))) }) });
const changed = (consumer, changes) => ({ ...consumer, attempt: (attempt) => consumer.attempt(attempt), ...changes });
const without = (header) => (message) => {
  const { [header]: _, ...headers } = message.headers;
  return { ...message, headers };
};

describe("the suite fails a transport that", () => {
  const liars = {
    "never redelivers": ["fails comes again", () => claiming(memory(), { delivery: "at-least-once" })],
    "loses an interrupted call": ["answered by the next", () => claiming(memory(), { delivery: "at-least-once" })],
    "redelivers at most once": [
      "interrupted is not delivered again",
      () => claiming(broker(), { delivery: "at-most-once" }),
    ],
    "charges for an interruption": [
      "is interrupted comes again",
      () => withConsumers(broker(), (own) => ({ attempt: (given) => own.attempt({ ...given, number: 2 }) })),
    ],
    "ignores the cap on retries": [
      "retries stop at the cap",
      () => withConsumers(broker(), ({ retry }) => ({ retry: { ...retry, maxAttempts: 5 } })),
    ],
    "forgets an absent group": ["while it was away", () => claiming(memory(), { durability: "durable" })],
    "reorders a channel": ["per-channel order", () => withConsumers(memory(), () => ({ concurrency: 8 }))],
    "ignores keys": ["across the members", () => tampered(broker(), (message) => ({ ...message, key: undefined }))],
    "has one partition": ["not every other key", () => tampered(broker(), (message) => ({ ...message, key: "" }))],
    "does not fan out": ["its own copy", () => withConsumers(memory(), () => ({ pool: "all" }))],
    "copies to each member of a group": [
      "share its messages",
      () => withConsumers(memory(), () => ({ pool: undefined })),
    ],
    "mixes two apps' groups": ["two apps", () => withConsumers(memory(), ({ group }) => ({ pool: group }))],
    "buffers without bound": ["makes the publisher wait", () => memory({ capacity: 1_000_000 })],
    "drops when it is full": [
      "none of it is dropped",
      () =>
        altered(memory(), {
          link: (inner) => ({
            publish: (list, control) => inner.publish(list, { ...control, timeoutMs: 1 }).catch(() => {}),
          }),
        }),
    ],
    "drops a header": ["context reach the handler", () => tampered(memory(), without("wirepact-context"))],
    "drops the deadline": ["aborts its handler", () => tampered(memory(), without("wirepact-deadline"))],
    "is never ready": [
      "both sides are ready",
      () => altered(memory(), { link: () => ({ readiness: async () => ({ state: "not-ready" }) }) }),
    ],
    "does not drain": [
      "lets a running call finish",
      () => altered(memory(), { link: (inner) => ({ drain: () => inner.drain(AbortSignal.abort()) }) }),
    ],
  };

  test.each(Object.entries(liars))("%s", async (_, [part, make]) => {
    const scenarios = suiteOf(make, { timeoutMs: 600 }).filter(({ name }) => name.includes(part));
    expect(scenarios).toHaveLength(1);
    await expect(scenarios[0].run()).rejects.toMatchObject({
      code: expect.stringMatching(/^(ERR_ASSERTION|timeout)$/),
    });
  });

  test("has other semantics than the suite was given", async () => {
    const [first] = transportSuite(brokerSemantics, () => ({ server: memory, client: memory }));
    await expect(first.run()).rejects.toThrow("other semantics");
  });
});

test.each(["pubSub", "competing", "partitioning", "backpressure", "cancellation"])(
  "claiming %s adds scenarios, and removes none",
  (claim) => {
    const namesWith = (value) => transportSuite({ ...brokerSemantics, [claim]: value }, broker).map(({ name }) => name);
    expect(namesWith(true)).toEqual(expect.arrayContaining(namesWith(false)));
    expect(namesWith(true).length).toBeGreaterThan(namesWith(false).length);
  },
);
