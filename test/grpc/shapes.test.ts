import grpc from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { call, service } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

const Jobs = service("jobs", { purge: call({ input: z.unknown(), output: z.unknown() }) });
const asIs = (bytes) => bytes;
const shapes = [
  ["a number in field 1", "0803"],
  ["a number and text", "080312036f6c64"],
  ["JSON in field 1 and a further field", "0a01311801"],
  ["an empty message in field 2", "1200"],
  ["a message of numbers in field 2", "12020803"],
  ["field 1 twice", "0a01310a0132"],
];

test.each(shapes)("a request with %s is malformed, and runs no handler", async (_, hex) => {
  const [app, via, ran] = [testApp("server"), grpcServer({ listen: { port: 0 } }), []];
  app.serve(Jobs, { purge: (input) => void ran.push(input) }, { via });
  await app.start();
  const peer = new grpc.Client(new URL(via.url).host, grpc.credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  onTestFinished(() => peer.close());
  const error = await new Promise((done) =>
    peer.makeUnaryRequest("/jobs/purge", asIs, asIs, Buffer.from(hex, "hex"), done),
  );
  expect(error).toMatchObject({ code: grpc.status.INVALID_ARGUMENT, details: expect.stringContaining("Request") });
  expect(ran).toEqual([]);
});

test.each(shapes)("a reply with %s is malformed", async (_, hex) => {
  const peer = new grpc.Server();
  onTestFinished(() => peer.forceShutdown());
  peer.register("/jobs/purge", (_call, reply) => reply(null, Buffer.from(hex, "hex")), asIs, asIs, "unary");
  const port = await new Promise((done) =>
    peer.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_error, bound) => done(bound)),
  );
  const app = testApp("client");
  const client = app.client(Jobs, { via: grpcClient({ url: `http://127.0.0.1:${port}` }) });
  await app.start();
  await expect(client.purge(1)).rejects.toMatchObject({ code: "malformed" });
});
