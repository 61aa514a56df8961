import { bullmq, onOneFile, wirepactJobs } from "../drivers/jobs.ts";
import { latency } from "../drivers/latency.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "The median time from publish to handler when idle, between two processes of one app on one file.",
  unit: "ms",
  lowerIsBetter: true,
  target: 1,
  peerName: `BullMQ ${versionOf("bullmq")}`,
  note: "The peer uses Redis.",
  unequal: ["engine"],
  servers: ["redis"],
  ours: (trial) => latency(trial, onOneFile(trial, wirepactJobs)),
  peer: async (trial) => latency(trial, await bullmq(trial, { isIdle: true })),
} satisfies Row;
