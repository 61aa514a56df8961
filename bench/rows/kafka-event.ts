import { kafkaPipeline } from "../drivers/kafka-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 90_000, perTransaction: 1, inFlight: 64 };

export default {
  work: "Events over Kafka, 64 publishes at a time: idempotent, acked by all replicas, and committed after handling.",
  unit: "msg/s",
  target: 1.4,
  peerName: `NestJS ${versionOf("@nestjs/microservices")}, KafkaJS`,
  note: "The benchmark gathers the peer's publishes into batches, which NestJS does not do itself.",
  servers: ["kafka"],
  ours: kafkaPipeline("contenders/wirepact-kafka.ts", workload),
  peer: kafkaPipeline("contenders/nestjs-kafka.ts", workload),
} satisfies Row;
