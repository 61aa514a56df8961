import { expect, test } from "vitest";
import { runs } from "../../chaos/jobs/runs.ts";

const charge = (id, receipt, turnAt = 0) => ({ id, key: `key of ${id}`, receipt, process: "p", turnAt });

/** One run of each fate, named after it. The early one repeats its charge, and the racing one meets a deploy. */
function soundRuns() {
  const booked = { reserve: "", book: "paid", pack: "paid", weigh: "paid", label: "paid", dispatch: "" };
  const steps = {
    early: { ...booked, note: "event", close: "event timeout" },
    silent: { ...booked, note: "timeout", close: "timeout timeout" },
    racing: { ...booked, note: "timeout", insure: "paid", close: "timeout event" },
    declined: { reserve: "", release: "declined" },
    cancelled: { ...booked, release: "cancelled" },
  };
  const editionOf = (id, step) => Number(id === "racing" && ["insure", "close"].includes(step));
  const ids = Object.keys(steps);
  const writes = ids.flatMap((id) =>
    Object.entries(steps[id]).map(([step, value], index) => {
      return { id, step, value, edition: editionOf(id, step), at: 100 * index };
    }),
  );
  const find = (id, step) => writes.find((write) => write.id === id && write.step === step);
  return {
    orders: ids.map((id) => ({ id, fate: id })),
    charges: [charge("early", "lost in a crash"), ...ids.map((id) => charge(id, "paid", 50))],
    lapses: [],
    writes,
    find,
    remove: (id, step) => writes.splice(writes.indexOf(find(id, step)), 1),
    /** Changes what some of a run's steps were given. */
    give(id, values) {
      for (const [step, value] of Object.entries(values)) find(id, step).value = value;
    },
  };
}

function checkAfter(change) {
  const [facts, kinds] = [soundRuns(), new Set()];
  change(facts);
  return { cases: runs.check(facts, { app: "hub", mayReturn: [] }, (kind) => kinds.add(kind)), kinds: [...kinds] };
}

const chargeLate = ({ charges }) => charges.push(charge("silent", "again", 150));
const lapse = (process, at) => (facts) => [chargeLate(facts), facts.lapses.push({ process, at })];

test("sound runs pass, and each case that they met is counted", () => {
  expect(checkAfter(() => {})).toEqual({
    kinds: [],
    cases: {
      ...{ earlyRuns: 1, silentRuns: 1, racingRuns: 1, declinedRuns: 1, cancelledRuns: 1 },
      ...{ runsRedeployed: 1, stepsRepeated: 1 },
    },
  });
});

test.each([
  ["lost", "a run never starts", ({ orders }) => orders.push({ id: "stuck", fate: "early" })],
  ["lost", "a run is stranded", ({ remove }) => remove("racing", "close")],
  ["lost", "a cancelled run does not compensate", ({ remove }) => remove("cancelled", "release")],
  ["lost", "a step is skipped", ({ remove }) => remove("early", "label")],
  ["lost", "a step that a deploy added does not run", ({ remove }) => remove("racing", "insure")],
  ["ghosts", "a rolled-back start makes a run", ({ orders }) => orders.pop()],
  ["ghosts", "a step's result came from nowhere", ({ charges }) => charges.pop()],
  ["duplicated", "a transaction step commits twice", ({ writes, find }) => writes.push(find("racing", "pack"))],
  ["duplicated", "a compensation commits twice", ({ writes, find }) => writes.push(find("declined", "release"))],
  ["duplicated", "a finished step runs again", chargeLate],
  ["duplicated", "it does so while another process loses its lease", lapse("q", 160)],
  ["duplicated", "it does so long before its process loses its lease", lapse("p", 60_000)],
  ["misjudged", "a repeat has a new idempotency key", ({ charges }) => Object.assign(charges[0], { key: "new" })],
  ["misjudged", "two runs share a key", ({ charges }) => Object.assign(charges[2], { key: "key of early" })],
  ["misjudged", "a result changes in a replay", ({ give }) => give("early", { label: "lost in a crash" })],
  ["misjudged", "a timeout passes an event", ({ give }) => give("early", { note: "timeout", close: "timeout event" })],
  ["misjudged", "an event ends two waits", ({ give }) => give("racing", { note: "event", close: "event event" })],
  ["misjudged", "a wait ends by both its timeout and its event", ({ give }) => give("racing", { note: "event" })],
  ["misjudged", "a run compensates for another error", ({ give }) => give("declined", { release: "timeout" })],
  [
    "misjudged",
    "a run compensates with no cause",
    ({ writes, find }) => writes.push({ ...find("declined", "release"), id: "early" }),
  ],
])("the checker reports %s when %s", (kind, _, spoil) => {
  expect(checkAfter(spoil).kinds).toEqual([kind]);
});

test.each([
  ["a step that a deploy removed never ran", ({ remove }) => remove("racing", "weigh")],
  ["a racing event wins", ({ give }) => give("racing", { note: "event", close: "event timeout" })],
  ["a process wakes from a freeze into a step that another has finished", lapse("p", 160)],
])("the checker allows that %s", (_, change) => {
  expect(checkAfter(change).kinds).toEqual([]);
});
