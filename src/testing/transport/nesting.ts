import assert from "node:assert/strict";
import type { Client } from "../../runtime/call/types.ts";
import { type Desk, range } from "./contracts.ts";
import { codeOf, type Plays, type Topic } from "./rig.ts";

const unbrokered: Plays = {
  async "300 calls at once, each of which calls back into its service, are all answered"(rig) {
    const notes = range(300).map((n) => ({ n }));
    const desk: Client<Desk> = await rig.desk((note) => desk.ping().then(() => note));
    // A client's own connections may be few, so the outer calls have another.
    const { ask } = await rig.client(rig.contracts.desk);
    assert.deepEqual(await Promise.all(notes.map((note) => ask(note))), notes);
  },
};

const queued: Plays = {
  async "a service whose every place is held says so in the log, once, with the remedy"(rig) {
    const { began } = await rig.serveHeld({ concurrency: 2 });
    const { ask } = await rig.client(rig.contracts.desk);
    const asked = range(4).map((n) => codeOf(ask({ n })));
    const warnings = (): string[] => rig.warnings.filter((message) => message.includes("Raise its concurrency"));
    await rig.until(() => warnings().length > 0);
    assert.equal(began.length, 2);
    assert.equal(await codeOf(ask({ n: 4 }, { timeoutMs: 50 })), "timeout");
    rig.release();
    assert.deepEqual(new Set(await Promise.all([...asked, codeOf(ask({ n: 5 }))])), new Set(["ok"]));
    assert.equal(warnings().length, 1);
  },
};

export const nestingScenarios: Topic = ({ durability, nativeRequestReply }) => ({
  ...(durability === "volatile" && unbrokered),
  ...(!nativeRequestReply && queued),
});
