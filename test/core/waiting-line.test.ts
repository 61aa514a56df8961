import { expect, test } from "vitest";
import { WirepactError } from "wirepact";
import { WaitingLine } from "../../src/transports/kit/waiting-line.ts";
import { nonDeliveryOf } from "../../src/transports/port/unsent.ts";

const patience = { signal: undefined, timeoutMs: 60_000 };
const failureOf = (work) => work.catch((error) => error);

/** A line to a transport that has room for so many unconfirmed items. */
function lineWithRoomFor(room) {
  const unconfirmed = new Map();
  const offer = (item, publication) => {
    if (item === "bad") throw new WirepactError("too_large", "It does not fit.");
    return unconfirmed.size < room && Boolean(unconfirmed.set(item, publication));
  };
  const line = new WaitingLine("The broker", offer, { awaitsConfirms: true, obstacle: () => "It is busy." });
  function confirm(item) {
    unconfirmed.get(item).confirm();
    unconfirmed.delete(item);
    line.advance();
  }
  return { line, unconfirmed, confirm };
}

test("items are taken in order, and a publish resolves only on its last confirm", async () => {
  const { line, unconfirmed, confirm } = lineWithRoomFor(2);
  const ended: string[] = [];
  const first = line.send(["a", "b", "c"], patience).then(() => ended.push("first"));
  const second = line.send(["d"], patience).then(() => ended.push("second"));
  const idle = line.idle().then(() => ended.push("idle"));
  expect([...unconfirmed.keys()]).toEqual(["a", "b"]);
  for (const item of ["b", "c", "d"]) confirm(item);
  await second;
  expect(ended).toEqual(["second"]);
  confirm("a");
  await Promise.all([first, idle]);
  expect(ended.toSorted()).toEqual(["first", "idle", "second"]);
});

test("a publish that gives up says whether it may arrive, and nothing more of it is sent", async () => {
  const { line, unconfirmed, confirm } = lineWithRoomFor(1);
  const errors = await Promise.all([
    failureOf(line.send(["a", "b"], { signal: undefined, timeoutMs: 1 })),
    failureOf(line.send(["c"], { signal: AbortSignal.abort(), timeoutMs: 60_000 })),
  ]);
  expect(errors.map((error) => [error.code, nonDeliveryOf(error), error.message])).toEqual([
    ["timeout", undefined, expect.stringMatching(/It is busy. It may still arrive.$/)],
    ["cancelled", "unsent", expect.stringMatching(/It is busy. It was not sent.$/)],
  ]);
  confirm("a");
  expect([unconfirmed.size, line.isEmpty]).toEqual([0, true]);
});

test("an item that is refused fails its own publish and no other", async () => {
  const { line, confirm } = lineWithRoomFor(2);
  const outcomes = [["bad"], ["a", "bad", "never"], ["b"]].map((items) => failureOf(line.send(items, patience)));
  confirm("b");
  const errors = await Promise.all(outcomes);
  expect(errors.map((error) => `${error?.code} ${nonDeliveryOf(error)}`)).toEqual([
    "too_large unsent",
    "too_large undefined",
    "undefined undefined",
  ]);
});

test("dismissing fails what waits and what is unconfirmed, and tells them apart", async () => {
  const { line } = lineWithRoomFor(1);
  const outcomes = ["a", "b"].map((item) => failureOf(line.send([item], patience)));
  line.dismiss(new WirepactError("not_running", "Stopped."));
  expect((await Promise.all(outcomes)).map(nonDeliveryOf)).toEqual([undefined, "unsent"]);
  await line.idle();
});
