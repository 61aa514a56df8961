import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { outboxStack, wirepactMesh } from "../drivers/postgres-stack.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 8000, perTransaction: 1, inFlight: 16 };

export default {
  work: "One message per business transaction, 16 at a time, between two apps with a database each.",
  unit: "msg/s",
  target: 5,
  peerName: `pg-transactional-outbox ${versionOf("pg-transactional-outbox")}, RabbitMQ`,
  note: "The peer keeps no key order.",
  servers: ["postgres", "rabbitmq"],
  onPostgres: true,
  ours: postgresPipeline(wirepactMesh, workload),
  peer: postgresPipeline(outboxStack, { ...workload, messages: 1200 }),
} satisfies Row;
