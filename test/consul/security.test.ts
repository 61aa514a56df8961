import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { consul } from "wirepact/consul";
import { never } from "../mesh/cluster.ts";
import { type ConsulServer, startConsul } from "../servers/consul.ts";
import { selfSigned } from "../support/tls.ts";
import { clusterOn, instanceAt } from "./cluster.ts";

let agent: ConsulServer;
beforeAll(async () => {
  agent = await startConsul({ acl: true });
  return agent.stop;
});

/** The policy that docs/reference/consul.md gives. */
const rulesFor = (cluster, app) => `
  key_prefix "${cluster.prefix}" { policy = "read" }
  key "${cluster.prefix}${app}" { policy = "write" }
  service "${app}" { policy = "write" }
  service_prefix "" { policy = "read" }
  node_prefix "" { policy = "read" }`;

async function tokenWith(rules, token = randomUUID()) {
  const policy = await agent.api("PUT", "acl/policy", { Name: randomUUID(), Rules: rules });
  await agent.api("PUT", "acl/token", { SecretID: token, Policies: [{ ID: policy.ID }] });
  return token;
}

const allowedTo = async (rules) => ({ registry: consul({ url: agent.url, token: await tokenWith(rules) }) });

test("apps with the least rights exchange messages, renew their entries and leave the catalog", async () => {
  const cluster = clusterOn({ url: agent.url });
  const billing = await cluster.subscriber("billing", await allowedTo(rulesFor(cluster, "billing")));
  const shop = await cluster.publisher(await allowedTo(rulesFor(cluster, "shop")));
  await shop.placed.publish({ id: "a" });
  await expect.poll(() => billing.seen.main).toEqual(["a"]);
  await billing.app.stop();
  expect(await agent.api("GET", "catalog/service/billing")).toEqual([]);
  expect([billing.warnings(), shop.warnings()]).toEqual([[], []]);

  const session = cluster.open({ token: await tokenWith(rulesFor(cluster, "stock")) });
  const stock = instanceAt("stock", "http://127.0.0.1:7000");
  expect(await session.heartbeat(stock, never)).toBe(false);
  await session.deregister(stock, never);
  await session.register(stock, never);
  expect(await session.heartbeat(stock, never)).toBe(true);
});

test("a list from which ACLs hide a record unsubscribes nobody", async () => {
  const cluster = clusterOn({ url: agent.url });
  const billing = await cluster.subscriber("billing", await allowedTo(rulesFor(cluster, "billing")));
  const before = await cluster.publisher(await allowedTo(rulesFor(cluster, "shop")));
  await expect.poll(() => before.laneTo("billing")).toBeDefined();
  await before.app.stop();

  const token = await tokenWith(`${rulesFor(cluster, "shop")} key "${cluster.prefix}billing" { policy = "deny" }`);
  expect((await cluster.open({ token }).watch(undefined, never)).records).toMatchObject([{ app: "shop" }]);
  const shop = await cluster.publisher({ registry: consul({ url: agent.url, token }) });
  await shop.placed.publish({ id: "a" });
  await expect.poll(() => billing.seen.main).toEqual(["a"]);
});

/** What an app has logged about Consul itself. */
const failuresOf = ({ warnings }) => warnings().filter(({ err }) => err !== undefined);

test("an unknown token is one log line without the secret, and the app joins once the token exists", async () => {
  const token = randomUUID();
  const cluster = clusterOn({ url: agent.url, token });
  const billing = await cluster.subscriber("billing");
  const unknown = { code: "unauthenticated", message: expect.stringContaining("does not know the ACL token") };
  await expect
    .poll(billing.warnings)
    .toMatchObject([{ err: unknown }, { message: expect.stringMatching(/has started, but/) }]);
  await tokenWith(rulesFor(cluster, "billing"), token);
  await expect.poll(() => cluster.endpoints("billing")).toEqual([billing.remote.url]);
  expect(failuresOf(billing)).toHaveLength(1);
  expect(inspect(billing.app.logs, { depth: null })).not.toContain(token);
});

test("a Consul that is down at boot, and then refuses the token, is one log line for each", async () => {
  await agent.kill();
  const billing = await clusterOn({ url: agent.url, token: randomUUID() }).subscriber("billing");
  const codes = () => failuresOf(billing).map(({ err }) => err.code);
  await expect.poll(codes).toEqual(["unavailable"]);
  await agent.restart();
  await expect.poll(codes).toEqual(["unavailable", "unauthenticated"]);
}, 120_000);

test("a token with too few rights is one log line that names the right it lacks", async () => {
  const cluster = clusterOn({ url: agent.url });
  const keysOnly = await allowedTo(`key_prefix "${cluster.prefix}" { policy = "write" }`);
  const apps = await Promise.all([cluster.subscriber("billing", keysOnly), cluster.subscriber("shipping")]);
  const lacking = (right) => [{ err: { code: "permission_denied", message: expect.stringContaining(right) } }];
  await expect
    .poll(() => apps.map(failuresOf))
    .toMatchObject([
      lacking('write access to the service "billing"'),
      lacking(`no ACL token. Give consul() a token that has write access to the key "${cluster.prefix}shipping"`),
    ]);
});

test("the address and the token default to Consul's own environment variables", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("CONSUL_HTTP_ADDR", new URL(agent.url).host);
  vi.stubEnv("CONSUL_HTTP_TOKEN", await tokenWith('key_prefix "" { policy = "write" }'));
  expect(await clusterOn({}).session.swap("shop", "written", undefined, never)).toBe(true);
  vi.stubEnv("CONSUL_HTTP_SSL", "true");
  await expect(clusterOn({}).session.read("shop", never)).rejects.toThrow("Consul at https://");
});

test("over TLS the agent's certificate is verified, and the client presents its own", async () => {
  const identity = selfSigned();
  const secure = await startConsul({ tls: identity });
  onTestFinished(secure.stop);
  const cluster = clusterOn({ url: secure.httpsUrl, tls: { ...identity, ca: identity.cert } });
  const billing = await cluster.subscriber("billing");
  await (await cluster.publisher()).placed.publish({ id: "a" });
  await expect.poll(() => billing.seen.main).toEqual(["a"]);
  await expect(cluster.open({ tls: identity }).read("shop", never)).rejects.toThrow(/self.signed certificate/);
  const anonymous = cluster.open({ tls: { ca: identity.cert } });
  await expect(anonymous.read("shop", never)).rejects.toMatchObject({ code: "unavailable" });
});
