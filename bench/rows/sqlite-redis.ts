import { bullmq, onOneFile, singly, wirepactJobs } from "../drivers/jobs.ts";
import { pipeline } from "../drivers/pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "Single publishes, 64 at a time, between two processes of one app on one file.",
  unit: "msg/s",
  target: 2.5,
  peerName: `BullMQ ${versionOf("bullmq")}`,
  note: "The peer uses Redis, and keeps no key order.",
  unequal: ["engine"],
  servers: ["redis"],
  ours: (trial) => pipeline(trial, singly(40_000), onOneFile(trial, wirepactJobs)),
  peer: async (trial) => pipeline(trial, singly(15_000), await bullmq(trial)),
} satisfies Row;
