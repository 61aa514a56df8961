import { test } from "vitest";
import { call, service } from "wirepact";
import { gate } from "../support/apps.ts";
import { lazyQuery } from "../support/lazy-query.ts";
import { account, broker, keyedEvent, Note, plainEvent, range, rigOf, sorted, topicsLike, unique } from "./fixtures.ts";

const deskOf = () => service(unique("desk"), { ask: call({ input: Note, output: Note }) });

export function topicScenarios() {
  test.concurrent("a reply topic has one partition and five minutes' retention, and goes with its app", async (context) => {
    const [desk, rig, name, held] = [deskOf(), rigOf(context), unique("caller"), gate()];
    const asked = [];
    const ask = (note) => asked.push(note.n) && held.opened.then(() => note);
    await rig.start("desk", (app, via) => void app.serve(desk, { ask }, { via, concurrency: 1 }));
    const caller = await rig.start(name, (app, via) => app.client(desk, { via }));
    const [{ topic, partitions }] = await topicsLike(name);
    context.expect(partitions).toHaveLength(1);
    const resources = [{ resourceType: 2, resourceName: topic, configurationKeys: ["retention.ms"] }];
    context
      .expect(await broker.admin.describeConfigs({ resources }))
      .toMatchObject([{ configs: [{ value: "300000" }] }]);

    const abandoned = caller.ask({ n: 1 }).catch(({ code }) => code);
    await context.expect.poll(() => asked).toEqual([1]);
    await caller.app.stop();
    context.expect(await abandoned).toBe("not_running");
    await context.expect.poll(() => topicsLike(name)).toEqual([]);
    held.open();
    // With one worker, the server has given up on the first reply before it answers another.
    const next = await rig.start("next", (app, via) => app.client(desk, { via }));
    context.expect(await next.ask({ n: 2 })).toEqual({ n: 2 });
    context.expect(await topicsLike(name)).toEqual([]);
  });

  test.concurrent("with more callers than partitions, each gets its own replies", async (context) => {
    const [desk, rig] = [deskOf(), rigOf(context, { partitions: 2 })];
    await rig.start("desk", (app, via) => void app.serve(desk, { ask: (note) => note }, { via }));
    const answers = range(5).map(async (caller) => {
      const { ask, app } = await rig.start("caller", (own, via) => own.client(desk, { via }));
      const replies = await Promise.all(range(10, caller * 10).map((n) => ask({ n })));
      await app.stop();
      return replies.map(({ n }) => n);
    });
    context.expect((await Promise.all(answers)).flat()).toEqual(range(50));
  });

  test.concurrent("with createTopics off, a start names each missing topic and creates none", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { createTopics: false })];
    const missing = (topic) => ({ code: "not_found", message: context.expect.stringContaining(`"${topic}"`) });
    await context.expect(rig.publisher(noted)).rejects.toMatchObject(missing(noted.name));
    context.expect(await topicsLike(noted.name)).toEqual([]);
    await broker.admin.createTopics({ topics: [noted.name] });
    await context.expect.poll(() => topicsLike(noted.name)).toHaveLength(1);
    await context.expect(rig.subscriber(noted)).rejects.toMatchObject(missing(`wirepact.dead.${noted.name}`));
  });

  test.concurrent("a topic that collides with one in the cluster fails the start", async (context) => {
    const [name, rig] = [unique("noted"), rigOf(context)];
    await rig.publisher(plainEvent(`${name}.again`));
    const refused = { code: "invalid_config", message: context.expect.stringMatching(/collides.*\.again/) };
    await context.expect(rig.publisher(plainEvent(`${name}_again`))).rejects.toMatchObject(refused);
  });

  test.concurrent("a prefix goes before topics and groups", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { prefix: "stage." })];
    const { handled } = await rig.subscriber(noted, { group: "work" });
    await (await rig.publisher(noted)).publish({ n: 1 });
    await context.expect.poll(() => handled).toEqual([1]);
    const topics = (await topicsLike(noted.name)).map(({ topic }) => topic);
    context.expect(topics.sort()).toEqual([`stage.${noted.name}`, `stage.wirepact.dead.${noted.name}`]);
    context.expect([...(await broker.admin.listGroups()).keys()]).toContain(`stage.billing.work:${noted.name}`);
  });

  test.concurrent("a topic that is deleted is made again, and read from its new beginning", async (context) => {
    const [noted, rig] = [keyedEvent(), rigOf(context)];
    const { handled } = await rig.subscriber(noted, { group: "work" });
    const { publishMany } = await rig.publisher(noted);
    await publishMany(range(10).map((n) => ({ n })));
    await context.expect.poll(() => handled.length).toBe(10);
    const idOf = async () =>
      (await broker.admin.metadata({ topics: [noted.name], forceUpdate: true })).topics.get(noted.name).id;
    const before = await idOf();
    await broker.admin.deleteTopics({ topics: [noted.name] });
    await context.expect.poll(idOf).not.toBe(before);
    await publishMany(range(30, 10).map((n) => ({ n })));
    await context.expect.poll(() => sorted([...new Set(handled)])).toEqual(range(40));
  });

  test.concurrent("SASL lets the right password in, and refuses a wrong one without showing it", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { brokers: broker.server.saslBrokers })];
    const username = () => lazyQuery(() => account.username);
    const sasl = { mechanism: "PLAIN", username, password: async () => account.password };
    const { handled } = await rig.subscriber(noted, { options: { sasl } });
    await (await rig.publisher(noted, { sasl })).publish({ n: 1 });
    await context.expect.poll(() => handled).toEqual([1]);
    const error = await rig.publisher(noted, { sasl: { ...sasl, password: "wrong-horse" } }).catch((own) => own);
    context.expect(error.code).toBe("unauthenticated");
    context.expect(JSON.stringify([error, error.stack, error.cause])).not.toContain("horse");
    await context.expect(rig.publisher(noted)).rejects.toThrow("sasl");
  });

  test.concurrent.for([
    ["a mechanism that the broker lacks", "saslBrokers", "SCRAM-SHA-512", "does not offer that sasl.mechanism"],
    ["a port that asks for no login", "brokers", "PLAIN", "Drop the sasl option"],
  ])("a login with %s is refused for that reason", async ([, listener, mechanism, advice], context) => {
    const rig = rigOf(context, { brokers: broker.server[listener], sasl: { ...account, mechanism } });
    const refusal = { code: "unauthenticated", message: context.expect.stringContaining(advice) };
    await context.expect(rig.publisher(plainEvent())).rejects.toMatchObject(refusal);
  });

  test.concurrent("TLS carries messages, and refuses a certificate that it does not trust", async (context) => {
    const [noted, rig] = [plainEvent(), rigOf(context, { brokers: broker.server.tlsBrokers })];
    const tls = { ca: broker.certificate.cert };
    const { handled } = await rig.subscriber(noted, { options: { tls } });
    await (await rig.publisher(noted, { tls })).publish({ n: 1 });
    await context.expect.poll(() => handled).toEqual([1]);
    await context.expect(rig.publisher(noted, { tls: true })).rejects.toThrow(/self.signed certificate/);
  });

  test.concurrent("a broker that does not answer fails readiness and a start, and delays no stop", async (context) => {
    const [noted, rig, name] = [plainEvent(), rigOf(context, broker.proxy.options), unique("billing")];
    const { app } = await rig.subscriber(noted, { name, group: "work" });
    broker.proxy.rules.set(name, () => "swallow");
    const detail = context.expect.stringContaining("2000 ms");
    context.expect((await app.readiness()).transports).toEqual([{ name: "kafka", state: "not-ready", detail }]);
    await app.stop({ timeoutMs: 100 });
    await context.expect(rig.publisher(noted, { name, startTimeoutMs: 200 })).rejects.toThrow("startTimeoutMs");
  });
}
