import { rabbitmqPipeline } from "../drivers/rabbitmq-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 30_000, perTransaction: 1, inFlight: 64 };

export default {
  work: "Events over RabbitMQ, 64 publishes at a time: persistent, confirmed and acked.",
  unit: "msg/s",
  target: 1.3,
  peerName: `NestJS ${versionOf("@nestjs/microservices")}`,
  note: "The peer publishes straight to the queue, and would not notice an unroutable message.",
  servers: ["rabbitmq"],
  ours: rabbitmqPipeline("contenders/wirepact-rabbitmq.ts", workload),
  peer: rabbitmqPipeline("contenders/nestjs-rabbitmq.ts", workload),
} satisfies Row;
