import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { wirepactDurable } from "../drivers/postgres-stack.ts";
import { bulk } from "../drivers/stores.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "100 messages per business transaction, with 100 values of by under a concurrency limit that is not reached.",
  unit: "msg/s",
  target: 0.6,
  peerName: "Wirepact, no limit",
  servers: ["postgres"],
  onPostgres: true,
  ours: postgresPipeline({ ...wirepactDurable, layout: { limit: "unreached" } }, bulk),
  peer: postgresPipeline(wirepactDurable, bulk),
} satisfies Row;
