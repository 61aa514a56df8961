import { postgresLatency } from "../drivers/postgres-pipeline.ts";
import { outboxStack, wirepactMesh } from "../drivers/postgres-stack.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "The median time from commit to handler when idle, between two apps with a database each.",
  unit: "ms",
  lowerIsBetter: true,
  target: 1.2,
  peerName: `pg-transactional-outbox ${versionOf("pg-transactional-outbox")}, RabbitMQ`,
  servers: ["postgres", "rabbitmq"],
  onPostgres: true,
  ours: postgresLatency(wirepactMesh),
  peer: postgresLatency(outboxStack),
} satisfies Row;
