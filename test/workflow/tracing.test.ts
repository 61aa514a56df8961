import { SpanStatusCode, trace } from "@opentelemetry/api";
import { describe, expect, test } from "vitest";
import { call, currentContext, service, snooze } from "wirepact";
import { memory } from "wirepact/memory";
import { z } from "zod";
import { Noted } from "../durable/events.ts";
import { aborted, fail, quickly, system } from "../durable/system.ts";
import { gate } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { sdk } from "../support/telemetry.ts";
import { once, replica, Shipped, started } from "./flows.ts";

const Bank = service("bank", { charge: call({ input: z.string() }) });
const stepsIn = (spans) => spans.filter(({ name }) => name.startsWith("step "));
const outcomeOf = ({ name, attributes }) =>
  `${name} ${attributes["wirepact.attempt"]} ${attributes["error.type"] ?? "ok"}`;

function chainOf(spans, span) {
  const parent = spans.find((each) => each.spanContext().spanId === span.parentSpanContext?.spanId);
  return [...(parent ? chainOf(spans, parent) : []), span.name];
}

describe.each(backends)("a workflow's telemetry on $name", (backend) => {
  test("is one trace for each run over sleeps and replicas, with a span for each attempt and none for a replay", async () => {
    const { spans } = sdk();
    const body = async (_, run) => {
      await run.step("flaky", ({ attempt }) => attempt > 1 || fail(), { retry: quickly });
      await run.sleep("rest", 1);
      await run.waitFor("go", Shipped);
      await run.transaction("last", () => {});
    };
    const first = await started(backend, body);
    await first.order("2");
    for (const id of ["1", "2"]) await expect.poll(async () => (await first.flow.get(id))?.steps.length).toBe(3);
    const second = await first.deploy();
    for (const id of ["1", "2"]) await second.ship(id).then(() => second.reaches("done", id));
    await second.stop();
    const sends = spans().filter(({ name }) => name === "send ordered");
    expect(sends).toHaveLength(2);
    for (const [index, send] of sends.entries()) {
      const steps = stepsIn(spans()).filter((span) => span.spanContext().traceId === send.spanContext().traceId);
      expect(steps.map(outcomeOf)).toEqual(["step flaky 1 internal", "step flaky 2 ok", "step last 1 ok"]);
      for (const step of steps) {
        expect(step.attributes).toMatchObject({ "wirepact.workflow": "checkout", "wirepact.run.id": `${index + 1}` });
        const above = ["send ordered", "process ordered", "process wirepact.turn.checkout"];
        expect(chainOf(spans(), step)).toEqual([...above, step.name]);
      }
    }
  });

  test("keeps the trace when a step is cut off, and another replica takes the run", async () => {
    const { spans } = sdk();
    const begun = gate();
    const first = await started(backend, (_, run) => run.step("work", (ctx) => begun.open() ?? aborted(ctx)));
    await begun.opened;
    await first.stop({ timeoutMs: 1 });
    const second = await replica(first.apps, (_, run) => run.step("work", () => {}));
    await second.reaches("done");
    await expect
      .poll(() => stepsIn(spans()).map(outcomeOf).sort())
      .toEqual(["step work 1 cancelled", "step work 1 ok"]);
    expect(new Set(spans().map((span) => span.spanContext().traceId)).size).toBe(1);
  });

  test("puts what a step publishes, calls and traces in that step's span, even side by side", async () => {
    const { spans } = sdk();
    let [noted, bank, traceparent] = [];
    const prepare = (node) => {
      const via = memory();
      node.app.serve(Bank, { charge: () => {} }, { via });
      [noted, bank] = [node.publisher(Noted), node.app.client(Bank, { via })];
    };
    const own = () => {
      ({ traceparent } = currentContext());
      trace.getTracer("shop").startSpan("mine").end();
    };
    const body = (_, run) =>
      Promise.all([
        run.step("calls", () => bank.charge("5")),
        run.transaction("publishes", (tx) => noted.publishIn(tx, "paid")),
        run.transaction("traces", own),
      ]).then(() => {});
    const shop = await started(backend, body, { prepare });
    await shop.reaches("done");
    const named = (name) => spans().findLast((span) => span.name === name);
    const parents = ["bank/charge", `send ${Noted.name}`, "mine"].map((name) => chainOf(spans(), named(name)).at(-2));
    expect(parents).toEqual(["step calls", "step publishes", "step traces"]);
    expect(traceparent).toContain(named("step traces").spanContext().spanId);
  });

  test("marks a timeout as an error, and a snooze as none", async () => {
    const { spans, points } = sdk();
    let isPutOff = false;
    const putOff = () => {
      if (isPutOff) return;
      isPutOff = true;
      throw snooze(1);
    };
    const shop = await started(backend, async (_, run) => {
      await run.step("later", putOff);
      await run.step("slow", aborted, { ...once, timeoutMs: 5 });
    });
    await shop.reaches("failed");
    expect(stepsIn(spans()).map(outcomeOf)).toEqual(["step later 1 ok", "step later 1 ok", "step slow 1 timeout"]);
    expect(stepsIn(spans()).at(-1).status.code).toBe(SpanStatusCode.ERROR);
    expect((await points())["wirepact.workflow.step.duration"].map(({ value }) => value.count)).toEqual([2, 1]);
  });

  test("counts runs by workflow and state, down to 0", async () => {
    const { points } = sdk();
    const shop = await replica(system(backend), (_, run) => run.waitFor("go", Shipped));
    const counts = async () =>
      Object.fromEntries(
        (await points())["wirepact.workflow.runs"]
          .filter(({ attributes }) => attributes["wirepact.workflow"] === "checkout")
          .map(({ attributes, value }) => [attributes["wirepact.state"], value]),
      );
    await shop.order().then(() => shop.reaches("waiting"));
    expect(await counts()).toEqual({ running: 0, waiting: 1, done: 0, failed: 0, cancelled: 0 });
    await shop.ship().then(() => shop.reaches("done"));
    expect(await counts()).toMatchObject({ waiting: 0, done: 1 });
  });
});
