import { expect, test } from "vitest";
import { check } from "../../chaos/checker.ts";
import { librariesOn, misdeedsOn } from "../../chaos/topology.ts";
import { violationKinds } from "../../chaos/violations.ts";

const deaths = { commit: "unknown", rollback: "unknown", veto: "failed" };
const row = (uid, origin = "north") => ({ origin, uid, at: 0 });
const find = (rows, uid) => rows.find((candidate) => candidate.uid === uid);
const remove = (rows, uid) => rows.splice(rows.indexOf(find(rows, uid)), 1);

/** North sends the hub one order for each misdeed, and named after it. */
function soundHistory(store) {
  const empty = () => ({ sent: [], handled: [], faults: [], deadLetters: [], asides: [], deeds: [] });
  const [north, south, hub] = [empty(), empty(), empty()];
  const libraries = librariesOn(store);
  const answers = { nested: "in_transaction", publish: store === "sqlite" ? "accepted" : "in_transaction" };
  for (const [seq, uid] of misdeedsOn(store).entries()) {
    const library = libraries[seq % libraries.length];
    north.sent.push({ uid, key: "k", seq, fate: uid, sentAt: 0, library });
    if (uid === "batcher") hub.deeds.push({ misdeed: uid, uid, library, answer: "offered" });
    hub.deeds.push({ misdeed: uid, uid, library, answer: answers[uid] ?? "done" });
    if (uid in deaths) {
      hub.deadLetters.push({ ...row(uid), reason: "", outcome: deaths[uid] });
      north.faults.push({ ...row(uid), subscriber: "hub" });
    } else hub.handled.push(row(uid));
  }
  hub.asides.push({ uid: "batcher" }, { uid: store === "sqlite" ? "publish/publish" : "contest/contest" });
  return { north, south, hub };
}

function kindsAfter(store, change) {
  const history = soundHistory(store);
  change(history.hub, history);
  const { violations } = check(history, store);
  return violationKinds.filter((kind) => violations[kind].length > 0);
}

const aside = (uid) => (hub) => hub.asides.push({ uid });
const answer = (uid, given) => (hub) => Object.assign(find(hub.deeds, uid), { answer: given });
const outcome = (uid, given) => (hub) => Object.assign(find(hub.deadLetters, uid), { outcome: given });
const keep =
  (...uids) =>
  (hub) => {
    hub.handled.push(...uids.map((uid) => row(uid)));
    hub.handled.sort((a, b) => misdeedsOn("postgres").indexOf(a.uid) - misdeedsOn("postgres").indexOf(b.uid));
  };

test.each(["sqlite", "postgres"])("a sound history on %s passes, with each misdeed counted once", (store) => {
  expect(kindsAfter(store, () => {})).toEqual([]);
  const { misdeeds, untried } = check(soundHistory(store), store);
  expect(misdeeds).toEqual(Object.fromEntries(misdeedsOn(store).map((name) => [name, 1])));
  expect(untried).toEqual([]);
});

test.each([
  ["duplicated", "postgres", "a lazy query runs twice", keep("lazy")],
  ["ghosts", "postgres", "a leftover branch writes or publishes", aside("sibling/sibling")],
  ["ghosts", "postgres", "a plain publish has an effect", aside("publish/publish")],
  ["misjudged", "postgres", "a plain publish is accepted", answer("publish", "accepted")],
  ["duplicated", "sqlite", "a plain publish outlives a rollback", aside("publish/publish")],
  ["lost", "sqlite", "a plain publish has no effect", (hub) => remove(hub.asides, "publish/publish")],
  ["ghosts", "postgres", "a nested transaction commits alone", aside("nested/nested")],
  ["misjudged", "sqlite", "a nested transaction gets another code", answer("nested", "unavailable")],
  ["lost", "postgres", "an acknowledged publish has no effect", (hub) => remove(hub.asides, "batcher")],
  ["duplicated", "postgres", "a standalone publish has two effects", aside("batcher")],
  ["ghosts", "postgres", "a handler's own COMMIT goes through", keep("commit")],
  ["duplicated", "sqlite", "a handler's own COMMIT goes through twice", keep("commit", "commit")],
  ["ghosts", "sqlite", "a handler's own ROLLBACK leaves a row", keep("rollback")],
  ["misjudged", "postgres", "a handler's own COMMIT is called a failure", outcome("commit", "failed")],
  ["duplicated", "sqlite", "it makes two dead letters", (hub) => hub.deadLetters.push(find(hub.deadLetters, "commit"))],
  ["ghosts", "postgres", "a refused commit leaves a row", keep("veto")],
  ["misjudged", "postgres", "a refused commit is called unknown", outcome("veto", "unknown")],
  [
    "lost",
    "postgres",
    "a refused commit is retried for ever",
    (hub, { north }) => [remove(hub.deadLetters, "veto"), remove(north.faults, "veto")],
  ],
  ["misjudged", "postgres", "the isolation is too weak", answer("contest", "accepted")],
  ["lost", "postgres", "a serialization failure is not retried", (hub) => remove(hub.asides, "contest/contest")],
  ["lost", "postgres", "a handler that set a role never settles", (hub) => remove(hub.handled, "role")],
])("the checker reports %s on %s when %s", (kind, store, _, spoil) => {
  expect(kindsAfter(store, spoil)).toEqual([kind]);
});

test("on SQLite a handler's own COMMIT may leave one row", () => {
  expect(kindsAfter("sqlite", keep("commit"))).toEqual([]);
});

test("a standalone publish that was never acknowledged may have an effect or none", () => {
  const offer = (hub) => hub.deeds.push({ misdeed: "batcher", uid: "cut short", answer: "offered" });
  expect(kindsAfter("postgres", offer)).toEqual([]);
  expect(kindsAfter("postgres", (hub) => [offer(hub), aside("cut short")(hub)])).toEqual([]);
});

test("a misdeed that no handler did, and a library that wrote nothing, are untried", () => {
  const history = soundHistory("postgres");
  history.hub.deeds = history.hub.deeds.filter(({ misdeed, answer }) => misdeed !== "batcher" || answer === "offered");
  for (const message of history.north.sent) if (message.library === "Knex") message.library = "pg";
  expect(check(history, "postgres").untried).toEqual(["batcher", "Knex"]);
});
