import { bullmq, singly, wirepactJobs } from "../drivers/jobs.ts";
import { pipeline } from "../drivers/pipeline.ts";
import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "Single publishes, 64 at a time, between two processes of one app.",
  unit: "msg/s",
  target: 2,
  peerName: `BullMQ ${versionOf("bullmq")}`,
  note: "The peer uses Redis, and keeps no key order.",
  unequal: ["engine"],
  servers: ["postgres", "redis"],
  ours: postgresPipeline({ contender: wirepactJobs }, singly(30_000)),
  peer: async (trial) => pipeline(trial, singly(15_000), await bullmq(trial)),
} satisfies Row;
