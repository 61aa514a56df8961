import { calls } from "../drivers/calls.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 60_000 };

export default {
  work: "Calls over HTTP, 64 at a time, beside the drivers used directly.",
  unit: "calls/s",
  target: 0.9,
  peerName: `Fastify ${versionOf("fastify")}, undici ${versionOf("undici")}`,
  note: "The peer's calls have no deadline.",
  ours: (trial) => calls(trial, workload, "contenders/wirepact-rest.ts"),
  peer: (trial) => calls(trial, workload, "contenders/bare-fastify.ts"),
} satisfies Row;
