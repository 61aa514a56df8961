import { expect, test } from "vitest";
import { check } from "../../chaos/checker.ts";
import { chargeOf, gapBetween } from "../../chaos/gap.ts";
import { violationKinds } from "../../chaos/violations.ts";

const empty = () => ({ sent: [], handled: [], faults: [], deadLetters: [], asides: [], deeds: [], waiting: [] });
const sent = (uid, seq, fate = "ok", sentAt = 0) => ({ uid, key: "k", seq, fate, sentAt });
const row = (uid, at = 0) => ({ origin: "north", uid, at });
const letter = (uid, outcome = "failed") => ({ ...row(uid), reason: "It died.", outcome });
const fault = (uid, at = 0) => ({ ...row(uid, at), subscriber: "hub" });
const drop = (rows, uid) =>
  rows.splice(
    rows.findIndex((candidate) => candidate.uid === uid),
    1,
  );

function kindsIn({ north, south = {}, hub, ...upsets }) {
  const history = { north: { ...empty(), ...north }, south: { ...empty(), ...south }, hub: { ...empty(), ...hub } };
  const { violations } = check(history, "sqlite", upsets);
  return violationKinds.filter((kind) => violations[kind].length > 0);
}

function kindsAfter(run, change) {
  change(run);
  return kindsIn(run);
}

/**
 * The hub's backup has handled "old" and holds "held" and "doomed". The hub then takes "gone", "queued" and "bad", which
 * go with the restore. It has not acked "owed" when it stops, and "new" is published afterwards.
 */
function restoredHub() {
  const backup = { ...empty(), handled: [row("old")], waiting: ["held", "doomed"].map(chargeOf.message) };
  backup.waiting.push(chargeOf.aside("kept"));
  const abandoned = {
    ...empty(),
    handled: [row("old"), row("held"), row("gone")],
    deadLetters: [letter("doomed"), letter("bad")],
    asides: [{ uid: "kept" }, { uid: "undone" }],
    waiting: [chargeOf.message("queued")],
  };
  const fates = { doomed: "refused", bad: "refused" };
  const uids = ["old", "held", "doomed", "gone", "bad", "queued", "owed", "new"];
  return {
    north: { sent: uids.map((uid, seq) => sent(uid, seq, fates[uid])), faults: [fault("doomed"), fault("bad")] },
    hub: {
      handled: ["old", "held", "owed", "new"].map((uid) => row(uid)),
      deadLetters: [letter("doomed")],
      asides: [{ uid: "kept" }],
      deeds: ["kept", "undone"].map((uid) => ({ misdeed: "batcher", uid, answer: "done" })),
    },
    gaps: [gapBetween("hub", backup, abandoned)],
  };
}

test.each([
  ["what the backup lacked is missing", () => {}],
  ["a message that it lacked is delivered again", ({ hub }) => hub.handled.splice(2, 0, row("gone"))],
  ["a message that it held dies again, with a second fault", ({ north }) => north.faults.push(fault("doomed"))],
])("a restore passes when %s", (_, change) => {
  expect(kindsAfter(restoredHub(), change)).toEqual([]);
});

test.each([
  ["lost", "a row of the backup is missing", ({ hub }) => drop(hub.handled, "old")],
  ["lost", "the last message that the backup held is never handled", ({ hub }) => drop(hub.handled, "held")],
  ["lost", "the first message that was never acked does not arrive", ({ hub }) => drop(hub.handled, "owed")],
  ["lost", "a later message does not arrive", ({ hub }) => drop(hub.handled, "new")],
  ["lost", "a doomed message that the backup held does not die again", ({ hub }) => hub.deadLetters.pop()],
  ["lost", "a publish that the backup held has no effect", ({ hub }) => hub.asides.pop()],
  [
    "lost",
    "a sound message that the backup lacked dies",
    ({ north, hub }) => [hub.deadLetters.push(letter("gone")), north.faults.push(fault("gone"))],
  ],
  ["duplicated", "a later message is handled twice", ({ hub }) => hub.handled.push(row("new"))],
  ["duplicated", "a row of the backup is written again", ({ hub }) => hub.handled.push(row("old"))],
  ["duplicated", "one death has two faults", ({ north }) => north.faults.push(fault("bad"))],
  ["reordered", "a message that the backup lacked comes last", ({ hub }) => hub.handled.push(row("gone"))],
])("after a restore the checker reports %s when %s", (kind, _, spoil) => {
  expect(kindsAfter(restoredHub(), spoil)).toEqual([kind]);
});

test("one app's restore excuses nothing at another", () => {
  expect(kindsAfter(restoredHub(), ({ gaps }) => Object.assign(gaps[0], { app: "south" }))).toContain("lost");
});

/** North's backup has sent "a", "b" and "c", and holds the fault of "b". It then sends two more, and gets that of "a". */
function restoredNorth() {
  const before = ["a", "b", "c"].map((uid, seq) => sent(uid, seq, "refused"));
  const backup = { ...empty(), sent: before, waiting: [chargeOf.fault("b", "hub")] };
  const undone = [sent("left", 4), sent("stayed", 5)];
  const abandoned = { ...empty(), sent: [...before, ...undone], faults: [fault("a"), fault("b")] };
  return {
    north: { sent: [...before, sent("new", 3)], faults: [fault("b"), fault("c")] },
    hub: { handled: [row("left"), row("new")], deadLetters: before.map(({ uid }) => letter(uid)) },
    gaps: [gapBetween("north", backup, abandoned)],
  };
}

test.each([
  [[], "only what its backup lacked is missing", () => {}],
  [["lost"], "a fault that its backup held is missing", ({ north }) => drop(north.faults, "b")],
  [["lost"], "a fault that it never had is missing", ({ north }) => drop(north.faults, "c")],
  [["lost"], "a later message is taken for an undone one", ({ hub }) => drop(hub.handled, "new")],
  [["duplicated"], "an undone message arrives twice", ({ hub }) => hub.handled.push(row("left"))],
  [["ghosts"], "a message arrives that it never committed", ({ hub }) => hub.handled.push(row("rolled back"))],
])("after a publisher's restore the checker reports %j when %s", (kinds, _, change) => {
  expect(kindsAfter(restoredNorth(), change)).toEqual(kinds);
});

test.each([
  [[], "a number that north gave out again", 4],
  [["reordered"], "any other number", 2],
])("after north's restore the checker reports %j when a receipt goes back to %s", (kinds, _, seq) => {
  const { north, hub, gaps } = restoredNorth();
  const receipts = [6, seq].map((number) => ({ ...sent(`r${number}`, number), key: "north/k" }));
  const handled = receipts.map(({ uid }) => ({ ...row(uid), origin: "hub" }));
  expect(kindsIn({ north: { ...north, handled }, south: { handled }, hub: { ...hub, sent: receipts }, gaps })).toEqual(
    kinds,
  );
});

test.each([
  [[], "is handled once", { handled: [row("a")] }, []],
  [["lost"], "becomes a dead letter", { deadLetters: [letter("a", "unknown")] }, [fault("a")]],
  [["duplicated"], "commits in both replicas", { handled: [row("a"), row("a")] }, []],
  [["duplicated"], "finishes and dies too", { handled: [row("a")], deadLetters: [letter("a")] }, [fault("a")]],
])("the checker reports %j when a message that blocks the event loop %s", (kinds, _, hub, faults) => {
  expect(kindsIn({ north: { sent: [sent("a", 1, "blocking")], faults }, hub })).toEqual(kinds);
});

test.each([
  [[], "is handled while the clock is back", sent("a", 1, "ok", 100), 199],
  [["stalled"], "waits for the clock to go forward", sent("a", 1, "ok", 100), 200],
  [["stalled"], "has its retry wait for the clock", sent("a", 1, "flaky", 50), 300],
  [[], "is delayed, and waits for the clock", sent("a", null, "ok", 100), 300],
  [[], "is published just before the clock goes forward", sent("a", 1, "ok", 101), 300],
])("the checker reports %j when a message %s", (kinds, _, message, at) => {
  const steps = [{ through: 100, forwardAt: 200 }];
  expect(kindsIn({ north: { sent: [message] }, hub: { handled: [row("a", at)] }, steps })).toEqual(kinds);
});

test("the checker reports a fault that waits for the clock", () => {
  const north = { sent: [sent("a", 1, "refused")], faults: [fault("a", 200)] };
  const steps = [{ through: 100, forwardAt: 200 }];
  expect(kindsIn({ north, hub: { deadLetters: [letter("a")] }, steps })).toEqual(["stalled"]);
});

test.each([
  ["lost", "a process with no remote relays a replica's message to nobody", ["north-noRemote.1:1"]],
  ["lost", "a visitor's own message reaches nobody", ["north-1.1:1"]],
  ["reordered", "a visitor's message passes a replica's", ["north-noRemote.1:1", "north-1.1:1"]],
])("the checker reports %s when %s", (kind, _, uids) => {
  const north = { sent: [sent("north-1.1:1", 1), sent("north-noRemote.1:1", 2)] };
  expect(kindsIn({ north, hub: { handled: uids.map((uid) => row(uid)) } })).toEqual([kind]);
});
