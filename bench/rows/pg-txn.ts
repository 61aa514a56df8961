import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { pgBoss, wirepactAlone } from "../drivers/postgres-stack.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 8000, perTransaction: 1, inFlight: 16 };

export default {
  work: "One message per business transaction, 16 at a time, between two processes of one app.",
  unit: "msg/s",
  target: 1.6,
  peerName: `pg-boss ${versionOf("pg-boss")}`,
  note: "The peer keeps no key order.",
  servers: ["postgres"],
  onPostgres: true,
  ours: postgresPipeline(wirepactAlone, workload),
  peer: postgresPipeline(pgBoss, workload),
} satisfies Row;
