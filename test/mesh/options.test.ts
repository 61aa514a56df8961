import { expect, onTestFinished, test } from "vitest";
import { localRegistry } from "wirepact/mesh";
import { RecordingHost } from "../../src/testing/remote-suite.ts";
import { key, serve, testCluster } from "./cluster.ts";

const invalid = (words) => expect.objectContaining({ code: "invalid_config", message: expect.stringMatching(words) });

test.each([
  [{ cluster: "  " }, /cluster name is blank/],
  [{ cluster: undefined }, /cluster name is blank/],
  [{ cluster: "a/b" }, /not usable/],
  [{ key: undefined }, /key is missing/],
  [{ key: [] }, /key is missing/],
  [{ key: "s3cret" }, /^(?!.*s3cret).*has 6 bytes, and needs 32/],
  [{ key: " ".repeat(40) }, /has 0 bytes/],
  [{ key: [key, new Uint8Array(31)] }, /has 31 bytes/],
  [{ registry: undefined }, /needs a registry/],
  [{ listen: 7000 }, /listen must be an object/],
  ...[undefined, "", "10.0.0.5:3000", "http://shop.test:0", "http://shop.test:undefined", "http://me:pw@shop.test"].map(
    (advertise) => [{ listen: false, advertise }, /listen: false, so it needs advertise/],
  ),
  [{ announceIntervalMs: 0 }, /announceIntervalMs/],
])("mesh() refuses %j", (options, words) => {
  expect(() => testCluster().remote(options)).toThrow(invalid(words));
});

test.each(["", ":memory:", undefined])("localRegistry() refuses the path %j", (path) => {
  expect(() => localRegistry(path)).toThrow(invalid(/path of a file/));
});

test.each([
  [{ listen: { host: "" } }, /listen.host/],
  [{ listen: { port: 70_000 } }, /listen.port/],
  [{ listen: { tls: {} } }, /no certificate/],
  [{ listen: { tls: { key: "key.pem", cert: "cert.pem" } } }, /not as paths/],
  [{ advertise: "" }, /advertise/],
  [{ advertise: "ftp://billing.test" }, /advertise/],
  [{ advertise: "http://billing.test/?a=1" }, /no password or query/],
  [{ advertise: "billing.test/internal" }, /or a URL/],
  [{ advertise: "http://me:s3cret@billing.test" }, /^(?!.*s3cret).*password/],
])("a start is refused for %j", async (options, words) => {
  await expect(testCluster().join("shop", options)).rejects.toEqual(invalid(words));
});

test.each([undefined, "localhost", "127.8.0.1", "::1", "0.0.0.0", "http://[::]:7000", "http://[::ffff:127.0.0.1]"])(
  "advertising %s to a registry that other machines use is refused",
  async (advertise) => {
    const cluster = testCluster();
    const registry = { ...cluster.registry, isLocal: false };
    await expect(cluster.join("shop", { registry, advertise })).rejects.toEqual(invalid(/cannot reach this app/));
    expect(await cluster.record("shop")).toBe(null);
  },
);

test.each([
  ["Shop.Test", /^http:\/\/shop\.test:\d+$/],
  ["shop.test:7000", /^http:\/\/shop\.test:7000$/],
  ["fd00::5", /^http:\/\/\[fd00::5\]:\d+$/],
  ["https://shop.test/", /^https:\/\/shop\.test$/],
])("advertise %s is completed from the listener", async (advertise, url) => {
  const cluster = testCluster();
  await cluster.join("shop", { registry: { ...cluster.registry, isLocal: false }, advertise });
  expect(await cluster.endpoints("shop")).toEqual([expect.stringMatching(url)]);
});

test("a port that is taken is named in the error", async () => {
  const port = Number(new URL(await serve(() => ({}))).port);
  await expect(testCluster().join("shop", { listen: { port } })).rejects.toThrow(
    `127.0.0.1:${port}: the port is taken`,
  );
});

test("a mesh belongs to one app, and starts again after a failed start or a stop", async () => {
  const cluster = testCluster();
  const value = cluster.remote();
  const link = value.link(new RecordingHost("shop"));
  onTestFinished(() => link.close());
  await cluster.write("shop", { app: "shop", store: "other", subscriptions: [] });
  await expect(link.start()).rejects.toMatchObject({ code: "conflict" });
  await link.close();
  cluster.wipe();
  for (const _ of [1, 2]) {
    expect(() => value.url).toThrow(expect.objectContaining({ code: "not_running" }));
    await expect(value.link(new RecordingHost("billing")).start()).rejects.toEqual(invalid(/belongs to app "shop"/));
    await link.start();
    await expect(value.link(new RecordingHost("shop")).start()).rejects.toEqual(invalid(/once for each app/));
    expect(await cluster.endpoints("shop")).toEqual([value.url]);
    await link.close();
  }
});
