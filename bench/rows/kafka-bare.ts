import { kafkaPipeline } from "../drivers/kafka-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 90_000, perTransaction: 1, inFlight: 64 };

export default {
  work: "Events over Kafka, 64 publishes at a time and committed after handling, beside the driver used directly.",
  unit: "msg/s",
  target: 0.9,
  peerName: `@platformatic/kafka ${versionOf("@platformatic/kafka")}`,
  note: "The peer's records have no id or content type, and its publishes no deadline. Its fetches wait up to 50 ms.",
  servers: ["kafka"],
  ours: kafkaPipeline("contenders/wirepact-kafka.ts", workload),
  peer: kafkaPipeline("contenders/bare-kafka.ts", workload),
} satisfies Row;
