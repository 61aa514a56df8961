import { rabbitmqPipeline } from "../drivers/rabbitmq-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 30_000, perTransaction: 1, inFlight: 64 };

export default {
  work: "Events over RabbitMQ, 64 publishes at a time, confirmed and acked, beside the driver used directly.",
  unit: "msg/s",
  target: 0.85,
  peerName: `amqplib ${versionOf("amqplib")}`,
  note: "The peer publishes straight to the queue, with no id or deadline, and would not notice an unroutable message.",
  servers: ["rabbitmq"],
  ours: rabbitmqPipeline("contenders/wirepact-rabbitmq.ts", workload),
  peer: rabbitmqPipeline("contenders/bare-rabbitmq.ts", workload),
} satisfies Row;
