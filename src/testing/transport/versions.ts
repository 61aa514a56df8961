import assert from "node:assert/strict";
import type { Event } from "../../contract/event.ts";
import { versionsOf } from "../../contract/versions.ts";
import { type Note, sorted } from "./contracts.ts";
import type { Plays, Rig, Topic } from "./rig.ts";

/** The rig's event at version 2, where a note of version 1 gains 100. */
function secondVersion({ contracts }: Rig): Event<Note, Note> {
  const { name, schema } = contracts.noted;
  const previous = { 1: { schema, up: (old: Note): Note => ({ ...old, n: old.n + 100 }) } };
  return { ...contracts.noted, ...versionsOf(name, { version: 2, previous }) };
}

const always: Plays = {
  async "an event's version travels with it, and an earlier one is brought up to date"(rig) {
    const current = secondVersion(rig);
    const { handled } = await rig.subscriber({ event: current, group: "work" });
    await (await rig.publisher()).publish({ n: 1 });
    await (await rig.publisher(current)).publish({ n: 2 });
    await rig.until(() => handled.length === 2);
    assert.deepEqual(sorted(handled), [2, 101]);
  },
};

const atLeastOnce: Plays = {
  async "a version that is newer than its subscriber goes to the replica that knows it"(rig) {
    const current = secondVersion(rig);
    const settings = { group: "work", retry: { maxAttempts: 1000, initialDelayMs: 50, maxDelayMs: 50 } };
    const older = await rig.subscriber(settings);
    await (await rig.publisher(current)).publish({ n: 2 });
    await rig.linger();
    await older.app.stop();
    const { handled } = await rig.subscriber({ ...settings, event: current });
    await rig.until(() => handled.length > 0);
    assert.deepEqual([older.began, handled[0]], [[], 2]);
  },
};

export const versionScenarios: Topic = ({ pubSub, competing, delivery, durability }) => ({
  ...(pubSub && competing && always),
  ...(pubSub && delivery === "at-least-once" && durability === "durable" && atLeastOnce),
});
