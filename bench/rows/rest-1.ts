import { calls } from "../drivers/calls.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 20_000, inFlight: 1 };

export default {
  work: "Calls over HTTP, one at a time.",
  unit: "calls/s",
  target: 5,
  peerName: `tRPC ${versionOf("@trpc/server")}`,
  note: "The peer's calls have no deadline.",
  ours: (trial) => calls(trial, workload, "contenders/wirepact-rest.ts"),
  peer: (trial) => calls(trial, { ...workload, messages: 6000 }, "contenders/trpc.ts"),
} satisfies Row;
