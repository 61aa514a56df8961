import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { turnNameOf } from "../../../contract/event.ts";
import type { Lane } from "../../../durable/ports/rows.ts";
import type {
  FirstTurn,
  KeptEvent,
  OpenRun,
  RunHold,
  RunKey,
  RunWrite,
  StepRecord,
} from "../../../durable/ports/runs.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { andThen } from "../../../flow/maybe.ts";
import { turnKeyOf } from "../../../transports/port/runs.ts";
import { until } from "../../scenario.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { handled, hour, message, newLetter, placed } from "../samples.ts";

const run: RunKey = { workflow: placed.group, id: "it's $1 \\ ☃" };
const turns: Lane = { group: run.workflow, event: turnNameOf(run.workflow) };
const { envelope } = message("start");
const data = { contentType: "application/json", body: Buffer.from([0, 255]) };
const kept = (receipt: string, event = "paid"): KeptEvent => ({ receipt, event, data });
const timer = (availableAt: number) => ({
  ...message(randomUUID(), { event: turns.event, key: turnKeyOf(run.id), availableAt }),
  slot: run.id,
});

function step(name: string, changes: Partial<StepRecord> = {}): StepRecord {
  return {
    name,
    kind: "step",
    state: "done",
    number: name.charCodeAt(0),
    after: 0,
    isBehind: true,
    attempts: 1,
    startedAt: 1,
    ...changes,
  };
}

function start({ view }: Replica, messageId = "start", key = run): Promise<unknown> {
  return view.runs.start({ ...key, event: "ordered", messageId, source: "shop", priority: 1, envelope });
}

/** Settles the run's turns, and counts them. */
async function takeTurns(replica: Replica): Promise<number> {
  return (await replica.drain(turns)).split("start").length - 1;
}

async function hold({ view, owner }: Replica, key = run) {
  const taken: RunHold = { ...key, owner, token: randomUUID() };
  const open = (await view.runs.hold(taken, "start")) as OpenRun;
  const write = (change: Partial<RunWrite>) => view.runs.record(taken, { steps: [], ...change });
  const transact = (record: StepRecord, work: (tx: unknown) => unknown) => {
    const job = { lane: turns, timeoutMs: hour, isolation: undefined, cancellation: new Cancellation() };
    return view.runs.transact({ ...job, hold: taken, work, record: () => record });
  };
  return { open, write, transact };
}

async function begun(shop: Replica) {
  await shop.join(placed, turns);
  await start(shop);
  await takeTurns(shop);
  return hold(shop);
}

export const workflowScenarios: StoreScenarios = {
  async "runs are counted up to a limit, and the unfinished ones give their starts"(shop) {
    const { write } = await begun(shop);
    await write({ ending: { state: "done", keepMs: hour } });
    for (const id of ["a", "b", "c"]) await start(shop, id, { workflow: "other", id });
    const { runs } = shop.view;
    const counts = async (limit: number) => (await runs.count(limit)).map((n) => `${n.count} ${n.state} ${n.workflow}`);
    assert.deepEqual((await counts(9)).sort(), [`1 done ${run.workflow}`, "3 running other"]);
    assert.deepEqual((await counts(2)).sort(), [`1 done ${run.workflow}`, "2 running other"]);
    const page = await runs.starts(0, 2);
    const starts = [...page, ...(await runs.starts(page[1]?.seq ?? 0, 2))];
    assert.deepEqual(
      starts.map((each) => [each.id, each.source, Buffer.from(each.envelope)]),
      ["a", "b", "c"].map((id) => [id, "shop", envelope]),
    );
  },
  async "of replicas that start a run, one stores it and gives it a turn"(shop, open) {
    await shop.join(turns);
    const answers = await Promise.all([shop, await open(), await open()].map((replica) => start(replica)));
    assert.deepEqual([...answers.sort(), await start(shop, "other")], ["repeated", "repeated", "started", "dropped"]);
    const turn = await shop.claimOne(turns);
    assert.deepEqual([turn.origin, turn.key, Buffer.from(turn.envelope)], ["shop", turnKeyOf(run.id), envelope]);
    assert.deepEqual((await shop.exchange([handled(turn)], 1, turns)).rows, []);
    assert.equal(await (await open("other")).view.runs.get(run), undefined);
  },

  async "a start may claim its turn and take its hold, as an exchange and a hold would"(shop, open) {
    const twin = await (await open()).join(turns);
    await shop.join(turns);
    const { runs, inbox, groups } = shop.view;
    const holdOf = (id: string, owner = shop.owner): RunHold => ({ ...run, id, owner, token: id });
    const begin = (taken: RunHold) =>
      runs.start(
        { ...run, id: taken.id, event: "ordered", messageId: "start", source: "shop", priority: 1, envelope },
        taken,
      );
    const replies = await Promise.all([..."abaa"].map((id) => begin(holdOf(id))));
    const [a, b] = replies as [FirstTurn, FirstTurn];
    assert.deepEqual(replies.slice(2), ["repeated", "repeated"]);
    assert.ok(await runs.record(holdOf("a"), { steps: [step("a")] }));
    await runs.cancel(holdOf("a"));
    assert.deepEqual(await twin.claim(turns), []);
    await inbox.release(turns, shop.owner, [a.seq]);
    const released = await twin.claimOne(turns);
    assert.deepEqual([released.seq, released.key, Buffer.from(released.envelope)], [b.seq, turnKeyOf("b"), envelope]);
    await shop.exchange([{ kind: "handled", seq: a.seq }], 0, turns);
    assert.equal(await takeTurns(twin), 1);

    assert.equal(await begin(holdOf("c", "nobody")), "started");
    await groups.setPaused(turns.group, true);
    assert.equal(await begin(holdOf("d")), "started");
    assert.equal(await runs.record(holdOf("d"), { steps: [] }), undefined);
  },

  async "a write that says it has settled its row has freed that row's key, and a refused one has not"(shop) {
    await shop.join(turns);
    await start(shop);
    const turn = await shop.claimOne(turns);
    await shop.view.runs.cancel(run);
    const [stale, held] = [await hold(shop), await hold(shop)];
    const end = { ending: { state: "done", keepMs: hour }, settles: turn.seq } as const;
    assert.deepEqual([await stale.write(end), await shop.claim(turns)], [undefined, []]);
    const isSettled = (await held.write(end))?.isSettled === true;
    assert.equal((await shop.claim(turns)).length, Number(isSettled));
    assert.equal((await shop.exchange([handled(turn)], 1, turns)).rows.length, Number(!isSettled));
  },

  async "steps come back as they were written, and one that has ended refuses the whole write"(shop) {
    const { write } = await begun(shop);
    const error = { name: "Error", message: "\0 \ud800" };
    const steps = [step("a", { result: data }), step("b", { state: "failed", error })];
    assert.ok(await write({ steps: [step("b", { state: "waiting" })] }));
    assert.ok(await write({ steps }));
    assert.equal(await write({ steps: [step("c"), step("a")] }), undefined);
    assert.equal(await write({ steps: [step("b")] }), undefined);
    assert.deepEqual([(await hold(shop)).open.steps, (await shop.view.runs.get(run))?.steps], [steps, steps]);
  },

  async "an earlier hold, and that of a reaped instance, write nothing"(shop, open) {
    const earlier = await begun(shop);
    const crasher = await (await open()).join(turns);
    const later = await hold(crasher);
    await crasher.lapse(shop);
    for (const { write, transact } of [earlier, later]) {
      assert.equal(await write({ steps: [step("a")], ending: { state: "done", keepMs: hour } }), undefined);
      const attempt = transact(step("a"), (tx) => shop.view.outbox.appendIn(tx, []));
      await assert.rejects(attempt, { code: "conflict" });
    }
    assert.equal((await hold(crasher)).open, "lost");
    assert.deepEqual((await hold(shop)).open.steps, []);
    assert.equal(await shop.view.runs.hold({ ...run, owner: shop.owner, token: "t" }, "an older run's"), "ended");
  },

  async "a transaction's step commits with its work, or not at all"(shop) {
    const { transact } = await begun(shop);
    const publishing = (id: string) => (tx: unknown) => shop.view.outbox.appendIn(tx, [message(id)]);
    const undone = transact(step("a"), (tx) => andThen(publishing("x")(tx), () => assert.fail("Undo.")));
    await assert.rejects(undone, /Undo/);
    await transact(step("b"), publishing("y"));
    await assert.rejects(transact(step("b"), publishing("z")), { code: "conflict" });
    await shop.relay();
    assert.deepEqual([await shop.drain(), (await shop.view.runs.get(run))?.steps], ["y", [step("b")]]);
  },

  async "an event is kept once, even from before its run, and is offered in order until it is taken"(shop) {
    await shop.view.runs.deliver(run, kept("early"), hour);
    const { write } = await begun(shop);
    for (const event of [kept("other", "lost"), kept("b"), kept("early")])
      await shop.view.runs.deliver(run, event, hour);
    assert.deepEqual((await write({ peek: ["paid"] }))?.event, kept("early"));
    assert.deepEqual((await write({ taken: "early", peek: ["paid"] }))?.event, kept("b"));
    await shop.view.runs.deliver(run, kept("early"), hour);
    assert.equal((await write({ taken: "b", peek: ["paid"] }))?.event, undefined);
    await write({ ending: { state: "done", keepMs: hour } });
    assert.deepEqual([await shop.view.runs.deliver(run, kept("late"), hour), await takeTurns(shop)], [false, 0]);
  },

  async "news refuses a pause, and a paused run gets one turn for the events that it awaits"(shop) {
    const { open, write } = await begun(shop);
    const pause = { news: open.news, awaiting: ["paid"], wakeAt: undefined };
    await shop.view.runs.deliver(run, kept("a"), hour);
    const { news = 0 } = (await write({ pause })) ?? {};
    assert.equal((await shop.view.runs.get(run))?.state, "running");
    await write({ pause: { ...pause, news } });
    assert.equal(await write({}), undefined);
    await shop.view.runs.deliver(run, kept("b", "lost"), hour);
    assert.deepEqual([await takeTurns(shop), (await shop.view.runs.get(run))?.awaiting], [0, ["paid"]]);
    for (const receipt of "cd") await shop.view.runs.deliver(run, kept(receipt), hour);
    assert.equal(await takeTurns(shop), 1);
  },

  async "a run has one timer until it ends, and a cancel gives it a turn"(shop) {
    await begun(shop);
    const delayed = async (): Promise<number> => (await shop.view.reports.status()).outbox.delayed;
    for (const hours of [1, 2]) {
      const { open, write } = await hold(shop);
      const wakeAt = open.now + hours * hour;
      await write({ pause: { news: open.news, awaiting: [], wakeAt }, timer: timer(wakeAt) });
      assert.deepEqual([await delayed(), (await shop.view.runs.get(run))?.wakeAt], [1, wakeAt]);
    }
    assert.deepEqual([await shop.view.runs.cancel(run), await takeTurns(shop)], [true, 1]);
    const { open, write } = await hold(shop);
    await write({ ending: { state: "cancelled", keepMs: hour } });
    assert.deepEqual([open.isCancelRequested, await delayed(), await shop.view.runs.cancel(run)], [true, 0, false]);
  },

  async "a failed run is kept while its dead letter is, and resumes once that is replayed"(shop) {
    const { write } = await begun(shop);
    const letter = newLetter("inbox", 0, { fault: message("fault", { event: "paid" }) });
    const death = { message: message("start", { group: placed.group }), letter };
    await write({ steps: [step("a"), step("b")], ending: { state: "failed", clears: ["b"], keepMs: 0 }, death });
    await shop.view.runs.forget();
    assert.deepEqual([await start(shop), (await shop.places("fault")).length], ["repeated", 1]);
    await shop.view.deadLetters.replay([letter.id]);
    assert.deepEqual([await shop.drain(), await start(shop), await takeTurns(shop)], ["start", "resumed", 1]);
    assert.deepEqual((await hold(shop)).open.steps, [step("a")]);
  },

  async "ended runs and events with no run are forgotten, and a live run's events are not"(shop) {
    const { runs } = shop.view;
    const [live, absent] = [
      { ...run, id: "live" },
      { ...run, id: "absent" },
    ];
    for (const key of [run, live, absent]) await runs.deliver(key, kept("a"), 0);
    await (await begun(shop)).write({ steps: [step("a")], ending: { state: "done", keepMs: 0 } });
    await start(shop, "start", live);
    const unclaimed = await until(async () => (await runs.forget()).unclaimed[0]);
    assert.deepEqual([unclaimed, await runs.get(run)], [{ ...absent, event: "paid" }, undefined]);
    await start(shop);
    const [again, still] = [await hold(shop), await hold(shop, live)];
    assert.deepEqual([again.open.steps, (await again.write({ peek: ["paid"] }))?.event], [[], undefined]);
    assert.deepEqual((await still.write({ peek: ["paid"] }))?.event, kept("a"));
  },

  async "runs are listed newest first, in pages, by workflow, id and state"(shop, open) {
    await (await begun(shop)).write({ ending: { state: "done", keepMs: hour } });
    for (const id of "abc") await start(shop, "start", { workflow: id === "b" ? "refund" : run.workflow, id });
    await start(await open("other"));
    const list = (query: object) => shop.view.runs.list({ limit: 10, ...query });
    const ids = async (query: object) => (await list(query)).map(({ id }) => id);
    const page = await list({ limit: 2 });
    assert.deepEqual(
      [page.map(({ id }) => id), await ids({ before: page[1]?.seq })],
      [
        ["c", "b"],
        ["a", run.id],
      ],
    );
    const filtered = [await ids({ workflow: "refund" }), await ids({ id: "a" }), await ids({ state: "done" })];
    assert.deepEqual(filtered, [["b"], ["a"], [run.id]]);
  },
};
