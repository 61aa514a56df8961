import { spawn } from "node:child_process";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { expect, it, onTestFinished } from "vitest";
import { binaryOf } from "../servers/binary.ts";
import { scratch } from "../support/scratch.ts";
import { Depot, depot, parcel, proto } from "./depot.ts";
import { calling, collect, grpcJsClient } from "./pair.ts";

it("Python's generated stubs call a typed server and resolve its reflection, and a typed client calls Python", async () => {
  const { address, seen } = await depot();
  const args = ["test/grpc/depot.py", address, dirname(scratch()("generated"))];
  const python = spawn(binaryOf("python-grpc"), args, { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void python.kill());
  const { value: line } = await createInterface(python.stdout)[Symbol.asyncIterator]().next();
  const { got, port } = JSON.parse(line);
  expect(got).toEqual({
    isEchoed: true,
    isBlankEchoed: true,
    who: "ada",
    count: 3000,
    cut: ["FAILED_PRECONDITION", expect.stringContaining("lost")],
    steps: [0, 1, 2],
    declared: ["ALREADY_EXISTS", expect.stringContaining("already_exists")],
    invalid: ["INVALID_ARGUMENT", expect.stringContaining("count")],
    late: ["DEADLINE_EXCEEDED", expect.any(String)],
    unserved: ["UNIMPLEMENTED", expect.stringContaining("Unserved")],
    reflected: { services: ["depot.v1.Depot"], types: ["google.protobuf.Timestamp", "ScanEntry"], missing: 5 },
  });
  expect(seen.inputs[0]).toEqual(parcel);

  const { client } = await calling({ url: `127.0.0.1:${port}`, proto, batch: true }, Depot);
  expect(await Promise.all([client.echo(parcel), client.echo(parcel)])).toEqual([parcel, parcel]);
  expect(await client.who(undefined, { headers: { "x-user": "bo" } })).toEqual({ text: "bo True" });
  expect(await client.fail({ text: "" })).toBeUndefined();
  expect((await collect(client.track({ count: 1000 }))).map(({ step }) => step)).toEqual([...Array(1000).keys()]);
  await expect(client.echo({ ...parcel, floor: 1 })).rejects.toMatchObject({
    code: "invalid_data",
    issues: [{ path: "size" }],
  });
  await expect(client.fail({ text: "ALREADY_EXISTS" })).rejects.toMatchObject({
    code: "conflict",
    cause: { code: 6, details: "Python says no." },
  });

  // The reader takes one item, and no more until the status has come.
  for (const [maxMessageBytes, isWhole] of [
    [undefined, true],
    [1000, false],
  ]) {
    const grpcJs = grpcJsClient(`127.0.0.1:${port}`);
    let ended: Promise<unknown> | undefined;
    const watched = {
      makeUnaryRequest: grpcJs.makeUnaryRequest.bind(grpcJs),
      makeServerStreamRequest(...args) {
        const stream = grpcJs.makeServerStreamRequest(...args);
        ended = new Promise((resolve) => stream.on("status", resolve));
        return stream;
      },
    };
    const slow = await calling({ client: watched, proto, maxMessageBytes }, Depot);
    const stream = slow.client.track({ count: 1500, thenFail: "gone" });
    const items = [await stream.next()];
    await ended;
    const error = await collect(stream, items).catch((thrown) => thrown);
    expect(error.cause.code).toBe(15);
    expect([items.length === 1500, error.message.includes("may be missing")]).toEqual([isWhole, !isWhole]);
  }
});
