import { expect, test } from "vitest";
import { check } from "../../chaos/checker.ts";
import { neverMs } from "../../chaos/jobs/slots.ts";
import { recoveriesMs } from "../../chaos/recovery.ts";
import { rounds } from "../../chaos/schedule.ts";
import { trendOf } from "../../chaos/soak.ts";
import { violationKinds } from "../../chaos/violations.ts";

const sent = (uid, seq, fate = "ok") => ({ uid, key: "k", seq, fate, sentAt: 100 * seq });
const handled = (uid, origin = "north", at = 1000) => ({ origin, uid, at });

/** North sends the hub two orders that succeed and one that is refused. The hub sends both others a receipt. */
function soundHistory() {
  const empty = () => ({ sent: [], handled: [], faults: [], deadLetters: [], asides: [], deeds: [] });
  return {
    north: {
      ...empty(),
      sent: [sent("a", 1), sent("b", 2), sent("bad", 3, "refused")],
      handled: [handled("r", "hub")],
      faults: [{ origin: "north", uid: "bad", subscriber: "hub" }],
    },
    south: { ...empty(), handled: [handled("r", "hub")] },
    hub: {
      ...empty(),
      sent: [sent("r", 4)],
      handled: [handled("a"), handled("b", "north", 3000)],
      deadLetters: [{ origin: "north", uid: "bad", reason: "Refused.", outcome: "failed" }],
    },
  };
}

const kindsIn = (history) => violationKinds.filter((kind) => check(history, "sqlite").violations[kind].length > 0);

test("a sound history passes, even when a handler that is not transactional runs again", () => {
  const history = soundHistory();
  history.south.handled.push(handled("r", "hub"));
  expect(kindsIn(history)).toEqual([]);
  expect(check(history, "sqlite")).toMatchObject({ committed: 4, faultsReturned: 1, repeats: 1 });
});

test.each([
  ["lost", "a message is never handled", ({ hub }) => hub.handled.pop()],
  ["lost", "one of two subscribers misses a message", ({ south }) => south.handled.pop()],
  ["lost", "a fault never comes home", ({ north }) => north.faults.pop()],
  ["ghosts", "a rolled-back message is handled", ({ hub }) => hub.handled.push(handled("undone"))],
  ["ghosts", "a failed handler's write is kept", ({ hub }) => hub.handled.push(handled("bad"))],
  [
    "ghosts",
    "a message that succeeded has a fault",
    ({ north }) => north.faults.push({ origin: "north", uid: "a", subscriber: "hub" }),
  ],
  ["duplicated", "a transactional effect happens twice", ({ hub }) => hub.handled.push(handled("b"))],
  ["duplicated", "a fault comes twice", ({ north }) => north.faults.push(north.faults[0])],
  ["reordered", "a key's messages swap", ({ hub }) => hub.handled.reverse()],
  ["misdirected", "a fault also reaches another app", ({ north, south }) => south.faults.push(north.faults[0])],
  ["misdirected", "a message reaches an app that is not owed it", ({ south }) => south.handled.push(handled("a"))],
])("the checker reports %s when %s", (kind, _, spoil) => {
  const history = soundHistory();
  spoil(history);
  expect(kindsIn(history)).toEqual([kind]);
});

const act = (verb, name, at, delayMs = 100) => ({ slot: "s", verb, name, delayMs, from: at, to: at + 1 });
const start = (process, run, at, tenant = `${process}${run}`) => ({
  ...{ kind: "start", process, run, at, tenant },
  name: `${process}${run}`,
});
const end = (process, run, at) => ({ kind: "end", process, run, at });
const lapse = (process, at) => ({ kind: "lapse", process, at });
const move = (at, byMs) => ({ from: at, to: at, byMs });

/** The limits are 4 starts in 250 ms, and 2 at once for a tenant. Processes p and q fill both. */
function soundJobs() {
  return {
    circumstances: { app: "hub", beganAt: 500, endedAt: 3500, moves: [], mayReturn: [] },
    ticks: [1000, 2000, 3000],
    acts: [
      act("replace", "replaced", 0),
      act("replace", "kept", 10),
      act("keep", "dropped", 20),
      act("missed", "late", 200),
      act("keep", "cancelled", 300),
      act("cancelled", "timely", 310),
      act("missed", "idle", 320),
      act("replace", "last", 400),
    ],
    delivered: ["kept", "last"],
    committed: ["p1", "q1"],
    entries: [
      ...[start("p", 1, 0, "t"), start("q", 1, 10, "t"), start("p", 2, 20), start("q", 2, 30)],
      ...[end("p", 2, 40), end("q", 2, 40), end("p", 1, 400), end("q", 1, 400)],
      ...[start("p", 3, 1000), start("q", 3, 1000)],
    ],
  };
}

function checkJobsAfter(change) {
  const jobs = soundJobs();
  change(jobs);
  const { circumstances, ticks, acts, delivered, committed, entries } = jobs;
  const runs = { orders: [], writes: [], charges: [], lapses: [] };
  const facts = { ticks, slots: { acts, delivered }, limits: { committed, entries }, runs };
  const { violations, jobs: cases } = check(soundHistory(), "sqlite", {}, [{ circumstances, facts }]);
  return { cases, kinds: violationKinds.filter((kind) => violations[kind].length > 0) };
}

const fifthStart = ({ entries }) => entries.push(start("r", 1, 200));
const thirdAtOnce = ({ entries }) => entries.push(start("r", 1, 300, "t"), end("r", 1, 310), start("r", 2, 2000));

test("a broker may bring back a fill that a restore undid, and no other", () => {
  const deliver = (name) => (jobs) => {
    jobs.circumstances.mayReturn.push("restored");
    jobs.delivered.push(name);
  };
  expect([checkJobsAfter(deliver("restored")).kinds, checkJobsAfter(deliver("undone")).kinds]).toEqual([
    [],
    ["ghosts"],
  ]);
});

test("sound jobs pass, and each case that they met is counted", () => {
  expect(checkJobsAfter(() => {})).toEqual({
    kinds: [],
    cases: {
      ...{ ticks: 3, slotsDelivered: 2, filled: 3, replaced: 1, kept: 1 },
      ...{ cancelled: 1, cancelledTooLate: 1, cancelledNothing: 1, limitedStarts: 6, fullWindows: 1, fullValues: 1 },
      ...{ earlyRuns: 0, silentRuns: 0, racingRuns: 0, declinedRuns: 0, cancelledRuns: 0 },
      ...{ runsRedeployed: 0, stepsRepeated: 0 },
    },
  });
});

test.each([
  ["lost", "the first tick is missed", ({ ticks }) => ticks.shift()],
  ["lost", "a tick in the middle is missed", ({ ticks }) => ticks.splice(1, 1)],
  ["lost", "the schedule stops early", ({ ticks }) => ticks.pop()],
  ["duplicated", "a tick happens twice", ({ ticks }) => ticks.push(2000)],
  ["ghosts", "a tick is off the schedule", ({ ticks }) => ticks.push(2500)],
  ["ghosts", "a message is delivered after a cancel said true", ({ delivered }) => delivered.push("cancelled")],
  ["ghosts", "a replaced message is delivered", ({ delivered }) => delivered.push("replaced")],
  ["ghosts", "a message that gave way to a kept one is delivered", ({ delivered }) => delivered.push("dropped")],
  ["ghosts", "a rolled-back fill is delivered", ({ delivered }) => delivered.push("undone")],
  ["duplicated", "a slot's message is delivered twice", ({ delivered }) => delivered.push("last")],
  ["lost", "a message that came due in its slot is not delivered", ({ delivered }) => delivered.shift()],
  ["lost", "a slot's last message is not delivered", ({ delivered }) => delivered.pop()],
  ["misjudged", "a cancel of an empty slot says true", ({ acts }) => acts.splice(6, 1, act("cancelled", "x", 320))],
  ["misjudged", "a cancel of a due message says true", ({ acts }) => acts.push(act("cancelled", "x", 600))],
  [
    "misjudged",
    "a message that is never due has gone from its slot",
    ({ acts }) => acts.push(act("replace", "far", 600, neverMs), act("missed", "x", 9000)),
  ],
  ["exceeded", "a window has one start too many", fifthStart],
  ["exceeded", "a tenant has one handler too many", thirdAtOnce],
  [
    "exceeded",
    "a process wakes from a freeze and makes two starts too many",
    ({ entries }) => entries.push(start("r", 1, 200), start("r", 2, 200), lapse("r", 210)),
  ],
  [
    "exceeded",
    "a window is overfull after the clock steps back",
    (jobs) => [fifthStart(jobs), jobs.circumstances.moves.push(move(100, -9000))],
  ],
  [
    "exceeded",
    "a tenant has too many, though a lease lapses only later",
    (jobs) => [thirdAtOnce(jobs), jobs.entries.push(start("p", 4, 5000), lapse("p", 20_000))],
  ],
  ["lost", "a limited message never starts", ({ committed }) => committed.push("stuck")],
])("the checker reports %s when %s", (kind, _, spoil) => {
  expect(checkJobsAfter(spoil).kinds).toEqual([kind]);
});

const takeOver = [start("q", 4, 9000, "t"), start("q", 5, 9000, "t"), start("q", 6, 9500)];

test.each([
  ["a tick after the end of the load is missing", ({ ticks }) => ticks.push(5000)],
  [
    "a message is replaced just as it comes due, and is delivered",
    ({ acts, delivered }) => [acts.push(act("replace", "next", 500)), delivered.push("next")],
  ],
  [
    "a message is replaced just as it comes due, and is not",
    ({ acts, delivered }) => [acts.push(act("replace", "next", 500)), delivered.splice(1, 1, "next")],
  ],
  [
    "a step back of the clock lets a late cancel succeed",
    ({ acts, delivered, circumstances }) => {
      circumstances.moves.push(move(450, -9000));
      acts.push(act("cancelled", "x", 600));
      delivered.pop();
    },
  ],
  ["a killed process's places are taken", ({ entries }) => entries.push(start("p", 4, 2000, "t"), ...takeOver)],
  [
    "a frozen process's handler runs on past its lease",
    ({ entries }) =>
      entries.push(start("p", 4, 2000, "t"), ...takeOver, end("p", 4, 9900), lapse("p", 9901), start("p", 5, 9990)),
  ],
  ["a process wakes from a freeze into one start", (jobs) => [fifthStart(jobs), jobs.entries.push(lapse("r", 210))]],
  [
    "a leap of the store's clock ends a window early",
    ({ entries, circumstances }) => {
      circumstances.moves.push(move(100, 9000));
      entries.push(start("r", 1, 200), ...["p", "q", "r"].map((name, n) => start(name, 9, 20_000 + n)));
    },
  ],
])("the checker allows that %s", (_, change) => {
  expect(checkJobsAfter(change).kinds).toEqual([]);
});

test("a recovery lasts until the last message sent before the kill is handled", () => {
  const kills = [150, 250, 5000].map((at) => ({ app: "hub", at }));
  expect(recoveriesMs(soundHistory(), kills)).toEqual([850, 2750, 0]);
});

test("the soak tells a figure that levels off from one that grows", () => {
  const isLevel = (sampleAt) =>
    trendOf({ of: "hub", figure: "heapBytes", samples: Array.from({ length: 120 }, (_, n) => sampleAt(n)) }).isLevel;
  expect([isLevel((n) => 2e7 + 1e6 * Math.min(n, 20)), isLevel((n) => 2e7 + 1e5 * n)]).toEqual([true, false]);
});

test("a seed fixes the schedule", () => {
  const targets = {
    replicas: ["a-1", "a-2"],
    apps: ["a"],
    clocks: ["a"],
    freeClocks: ["a"],
    proxies: ["p"],
    servers: ["db"],
    nodes: [],
    hasRegistry: true,
  };
  const first = (seed) => rounds(seed, targets, 5000).next().value;
  expect(first(1)).toEqual(first(1));
  expect(first(1)).not.toEqual(first(2));
});
