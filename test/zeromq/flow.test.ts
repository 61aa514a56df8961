import { expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { Desk, Noted, Other } from "./contracts.ts";
import { publishing, range, recording, startClient, startHub } from "./fixtures.ts";

test("10,000 sends in one tick all arrive, in order", async () => {
  const { endpoint } = (await startHub()).via;
  const { seen } = await startClient(endpoint, recording(Noted));
  const { publish } = await startClient(endpoint, publishing(Noted));
  await Promise.all(range(10_000).map((n) => publish({ n })));
  await expect.poll(() => seen.length).toBe(10_000);
  expect(seen).toEqual(range(10_000));
});

test("10,000 calls in one tick are each answered", async () => {
  const { endpoint } = (await startHub()).via;
  await startClient(endpoint, (app, via) => app.serve(Desk, { ask: (note) => note }, { via }));
  const { ask } = await startClient(endpoint, (app, via) => app.client(Desk, { via }));
  const replies = await Promise.all(range(10_000).map((n) => ask({ n })));
  expect(replies.map(({ n }) => n)).toEqual(range(10_000));
});

test("a full channel holds up neither another channel nor the replies that its handler waits for", async () => {
  const { endpoint } = (await startHub()).via;
  const { open, opened } = gate();
  const subscriber = await startClient(endpoint, (app, via) => {
    const { ask } = app.client(Desk, { via });
    const slow = recording(Noted, {}, ({ n }) => opened.then(() => ask({ n })))(app, via);
    return { slow, quick: recording(Other)(app, via) };
  });
  const { noted, other } = await startClient(endpoint, (app, via) => {
    app.serve(Desk, { ask: (note) => note }, { via });
    return { noted: app.publisher(Noted, { via }), other: app.publisher(Other, { via }) };
  });
  const load = "x".repeat(100_000);
  let accepted = 0;
  const sent = Promise.all(range(200).map((n) => noted.publish({ n, load }).then(() => accepted++)));
  await expect.poll(() => subscriber.slow.seen).toEqual([0]);
  await other.publish({ n: 1 });
  await expect.poll(() => subscriber.quick.seen).toEqual([1]);
  expect(accepted).toBeLessThan(50);
  open();
  await sent;
  await expect.poll(() => subscriber.slow.seen).toEqual(range(200));
});

test("a stuck member keeps none of its group's work from the others", async () => {
  const hub = await startHub({}, publishing(Noted));
  const stuck = await startClient(
    hub.via.endpoint,
    recording(Noted, { group: "work" }, () => gate().opened),
  );
  const { seen } = await startClient(hub.via.endpoint, recording(Noted, { group: "work" }));
  await hub.publishMany(range(500).map((n) => ({ n })));
  await expect.poll(() => [stuck.seen.length, seen.length]).toEqual([1, 499]);
});

test("bodies just under the limit pass, among small ones", async () => {
  const { endpoint } = (await startHub()).via;
  const { seen } = await startClient(endpoint, recording(Noted));
  const { publishMany } = await startClient(endpoint, publishing(Noted));
  const load = "x".repeat(4 * 1024 * 1024 - 100);
  await publishMany(range(1000).map((n) => (n % 300 === 299 ? { n, load } : { n })));
  await expect.poll(() => seen).toEqual(range(1000));
});

test("a body over the hub's limit is refused at publish, whatever the client's own", async () => {
  const hub = await startHub({ maxMessageBytes: 1000 }, recording(Noted));
  const { publish } = await startClient(hub.via.endpoint, publishing(Noted));
  await expect(publish({ n: 1, load: "x".repeat(1000) })).rejects.toThrow("the hub's maxMessageBytes, 1000");
  await publish({ n: 2 });
  await expect.poll(() => hub.seen).toEqual([2]);
});

test("a member with a high concurrency is sent only so many heavy messages", async () => {
  const { open, opened } = gate();
  const hub = await startHub({}, (app, via) => ({
    heavy: recording(Noted, { concurrency: 1000 }, () => opened)(app, via),
    light: recording(Other)(app, via),
    noted: app.publisher(Noted, { via }),
    other: app.publisher(Other, { via }),
  }));
  const load = "x".repeat(530_000);
  for (const n of range(258)) await hub.noted.publish({ n, load });
  await hub.other.publish({ n: 1 });
  await expect.poll(() => hub.light.seen).toEqual([1]);
  await expect.poll(() => hub.heavy.seen.length).toBe(256);
  open();
  await expect.poll(() => hub.heavy.seen).toEqual(range(258));
});
