import { call, createApp, service } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { kafka } from "wirepact/kafka";
import { rabbitmq } from "wirepact/rabbitmq";
import { restClient, restServer } from "wirepact/rest";
import { harness } from "wirepact/testing";
import { z } from "zod";

const Greeter = service("greeter", { greet: call({ input: z.date(), output: z.string() }) });

test.each<string>(require("./entries.json"))("%s loads", (entry) => {
  expect(Object.keys(require(entry))).not.toEqual([]);
});

test("a missing driver is named", () => {
  expect(() => rabbitmq({ url: "amqp://127.0.0.1:1" })).toThrow("Run: npm install amqplib");
});

test("a harness is like Kafka without its driver", () => {
  expect(harness({ like: kafka({ brokers: ["127.0.0.1:1"] }) }).semantics.delivery).toBe("at-least-once");
});

test("calls go over REST and gRPC", async () => {
  const [http, grpc] = [restServer({ listen: {} }), grpcServer()];
  const server = createApp({ name: "greeter" });
  const handlers = { greet: (day: Date) => `Hello, ${day.getUTCFullYear()}` };
  server.serve(Greeter, handlers, { via: http });
  server.serve(Greeter, handlers, { via: grpc });
  await server.start();
  const visitor = createApp({ name: "visitor" });
  const overRest = visitor.client(Greeter, { via: restClient({ url: http.url }) });
  const overGrpc = visitor.client(Greeter, { via: grpcClient({ url: grpc.url }) });
  await visitor.start();
  try {
    expect(await overRest.greet(new Date(0))).toBe("Hello, 1970");
    expect(await overGrpc.greet(new Date(0))).toBe("Hello, 1970");
  } finally {
    await visitor.stop();
    await server.stop();
  }
});
