import { calls } from "../drivers/calls.ts";
import { rabbitmqUrl } from "../drivers/rabbitmq-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row, Side } from "../harness/row.ts";

function onBroker(contender: string, messages: number, options?: object): Side {
  return async (trial) => calls(trial, { messages }, contender, { url: await rabbitmqUrl(trial), ...options });
}

export default {
  work: "Batched calls over RabbitMQ, 64 at a time, with batch: true at both ends.",
  unit: "calls/s",
  batched: true,
  target: 1.3,
  peerName: `Moleculer ${versionOf("moleculer")}`,
  note: "The peer cannot batch, and neither persists nor confirms its messages.",
  servers: ["rabbitmq"],
  ours: onBroker("contenders/wirepact-rabbitmq.ts", 60_000, { batch: true }),
  peer: onBroker("contenders/moleculer.ts", 20_000),
} satisfies Row;
