import { freePort } from "../../../test/servers/free-port.ts";
import { calls } from "../../drivers/calls.ts";
import { rabbitmqUrl } from "../../drivers/rabbitmq-pipeline.ts";
import { versionOf } from "../../harness/prepare.ts";
import type { Row, Rows } from "../../harness/row.ts";

const overSocket = { messages: 60_000, perStream: 1000, inFlight: 1 };
const overBroker = { ...overSocket, messages: 12_000 };
const peer = "contenders/nestjs-streams.ts";
const nestjs = `NestJS ${versionOf("@nestjs/microservices")}`;

/** The same streams on both sides, as server-sent events. */
function overEvents(client: "restClient" | "fetchClient", orderBytes?: number): Row {
  const workload = { messages: 150_000, perStream: 10_000, inFlight: 1 };
  return {
    work: `Streams of 10,000 orders as server-sent events, read by ${client}.${orderBytes ? " An order is 16 KB." : ""}`,
    unit: "items/s",
    target: 1,
    batched: true,
    orderBytes,
    peerName: `tRPC ${versionOf("@trpc/server")}`,
    note: "The peer's client never pauses its producer.",
    ours: (trial) => calls(trial, workload, "contenders/wirepact-sse.ts", { client }),
    peer: (trial) => calls(trial, workload, "contenders/trpc-sse.ts"),
  };
}

export default {
  "sse-rest": overEvents("restClient"),
  "sse-fetch": overEvents("fetchClient"),
  "sse-rest-16kb": overEvents("restClient", 16_000),
  "sse-fetch-16kb": overEvents("fetchClient", 16_000),
  "zeromq-stream": {
    work: "Emulated streams of 1,000 orders over ZeroMQ, one stream at a time.",
    unit: "items/s",
    target: 1,
    batched: true,
    peerName: `${nestjs}, TCP`,
    note: "The peer never pauses its producer.",
    ours: (trial) => calls(trial, overSocket, "contenders/wirepact-zeromq.ts"),
    peer: async (trial) => calls(trial, overSocket, peer, { port: await freePort() }),
  },
  "rabbitmq-stream": {
    work: "Emulated streams of 1,000 orders over RabbitMQ, one stream at a time.",
    unit: "items/s",
    target: 1,
    batched: true,
    peerName: nestjs,
    note: "The peer never pauses its producer, and acks nothing.",
    servers: ["rabbitmq"],
    ours: async (trial) =>
      calls(trial, overBroker, "contenders/wirepact-rabbitmq.ts", { url: await rabbitmqUrl(trial) }),
    peer: async (trial) => calls(trial, overBroker, peer, { url: await rabbitmqUrl(trial) }),
  },
} satisfies Rows;
