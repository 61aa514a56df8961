import { expect, test } from "vitest";
import { check } from "../../chaos/checker.ts";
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
