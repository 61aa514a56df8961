import { calls } from "../drivers/calls.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "Batched calls over HTTP, 64 at a time, with batch: true.",
  unit: "calls/s",
  batched: true,
  target: 6,
  peerName: `oRPC ${versionOf("@orpc/server")}`,
  note: "The peer's calls have no deadline, and a slow one would delay its whole batch.",
  ours: (trial) => calls(trial, { messages: 200_000 }, "contenders/wirepact-rest.ts", { batch: true }),
  peer: (trial) => calls(trial, { messages: 30_000 }, "contenders/orpc.ts"),
} satisfies Row;
