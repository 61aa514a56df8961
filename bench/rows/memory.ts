import { calls } from "../drivers/calls.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

// A prime, so that the timed calls do not all fall at one place among the 64.
const workload = { messages: 3_000_000, inProcess: true, timeEvery: 61 };

export default {
  work: "Calls within one process, 64 at a time, with serialize: false.",
  unit: "calls/s",
  target: 1,
  peerName: `Moleculer ${versionOf("moleculer")}`,
  note: "The peer's calls have no deadline.",
  ours: (trial) => calls(trial, workload, "contenders/wirepact-memory.ts"),
  peer: (trial) => calls(trial, workload, "contenders/moleculer.ts"),
} satisfies Row;
