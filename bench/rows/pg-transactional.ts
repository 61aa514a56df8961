import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { pgBoss, wirepactDurable } from "../drivers/postgres-stack.ts";
import { bulk } from "../drivers/stores.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { ...bulk, messages: 5000 };
const layout = { transactional: true };

export default {
  work: "Each message has a transaction of its own, in which its handler inserts a row.",
  unit: "msg/s",
  target: 2,
  peerName: `pg-boss ${versionOf("pg-boss")}`,
  note: "The peer keeps no key order.",
  servers: ["postgres"],
  onPostgres: true,
  ours: postgresPipeline({ ...wirepactDurable, layout }, workload),
  peer: postgresPipeline({ ...pgBoss, layout: { ...layout, batchSize: 1 } }, { ...workload, messages: 2000 }),
} satisfies Row;
