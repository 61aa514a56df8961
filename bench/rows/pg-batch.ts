import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { pgBoss, wirepactDurable } from "../drivers/postgres-stack.ts";
import { bulk } from "../drivers/stores.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { ...bulk, messages: 50_000 };
const layout = { transactional: true, batchSize: 500 };

export default {
  work: "Batches of up to 500, each with one multi-row insert that commits with its settlement.",
  unit: "msg/s",
  target: 2,
  peerName: `pg-boss ${versionOf("pg-boss")}`,
  note: "The peer keeps no key order.",
  servers: ["postgres"],
  onPostgres: true,
  ours: postgresPipeline({ ...wirepactDurable, layout }, workload),
  peer: postgresPipeline({ ...pgBoss, layout }, workload),
} satisfies Row;
