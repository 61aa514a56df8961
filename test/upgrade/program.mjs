/* One user's program, which runs on whichever Wirepact it is given. Its settings and its answers are plain data. */

const anything = { "~standard": { version: 1, vendor: "test", validate: (value) => ({ value }) } };
const never = () => new Promise(() => {});

/**
 * `groups` maps each group to its settings. A group handles the event of its own name, or the faults of `faultsOf`.
 * `publishes` maps each event to its publisher's settings.
 */
export function program(wirepact, settings) {
  const { name, database, registry, groups = {}, publishes = {}, workers = true, stalls, losesAnswers } = settings;
  const eventOf = (event) => wirepact.event(event, anything, { partitionKey: ({ key }) => key });
  const events = new Map();
  const eventNamed = (event) => events.get(event) ?? events.set(event, eventOf(event)).get(event);
  const [logs, seen] = [[], {}];
  const log = (level) => (fields, message) => logs.push({ level, message, error: fields.err?.message });
  const logger = { debug() {}, info() {}, warn: log("warn"), error: log("error") };

  const isSqlite = database.kind === "sqlite";
  const store = wirepact[database.kind](database.path ?? database.url, { migrate: settings.migrate ?? true });
  const remote =
    registry &&
    wirepact.mesh({
      cluster: "test",
      key: "0123456789abcdef0123456789abcdef",
      registry: registry.path ? wirepact.localRegistry(registry.path) : wirepact.postgresRegistry(registry.url),
      ...settings.mesh,
    });
  settings.mount?.(remote);
  const via = wirepact.durable({
    store: stalls ? stalled(store, stalls, (group) => seen[group] && groups[group].isLast) : store,
    remote: losesAnswers ? withoutAnswers(remote) : remote,
    ...settings.durable,
  });
  const app = wirepact.createApp({ name, logger });
  const publishers = Object.fromEntries(
    Object.entries(publishes).map(([event, options]) => [event, app.publisher(eventNamed(event), { via, ...options })]),
  );

  const write = (tx, value) =>
    isSqlite
      ? tx.prepare("INSERT INTO records (value) VALUES (?)").run(JSON.stringify(value))
      : tx.query("INSERT INTO records (value) VALUES ($1)", [JSON.stringify(value)]);
  const writeAndPublish = (tx, group, event, data) => {
    const publish = () => publishers[event]?.publishIn(tx, data);
    const written = write(tx, { group, ...data });
    return isSqlite ? publish() : written.then(publish);
  };
  const deeds = {
    note() {},
    hang: never,
    write: (data, { tx }, group) => writeAndPublish(tx, group, groups[group].passesTo, data),
    fail() {
      throw wirepact.retryAfter(1500);
    },
    refuse() {
      throw wirepact.permanent(new Error("It is refused."));
    },
  };
  for (const [group, { does = "note", faultsOf, concurrency }] of Object.entries(groups)) {
    const handler = (data, ctx) => {
      seen[group] ??= [];
      seen[group].push(data);
      return deeds[does](data, ctx, group);
    };
    const event = faultsOf ? wirepact.faultOf(eventNamed(faultsOf)) : eventNamed(group);
    app.subscribe(event, handler, { via, group, transactional: does === "write", ...(concurrency && { concurrency }) });
  }

  const load = { acked: [], errors: [], isOn: false, loops: [] };
  /** Publishes one key's numbers in order, alone and in transactions by turns, until it is told to end or fails. */
  async function publishOn(event, key, most) {
    for (let n = 0; load.isOn && n < most; n++) {
      const data = { key, n };
      if (n % 2) await publishers[event].publish(data);
      else await store.transaction((tx) => writeAndPublish(tx, "published", event, data));
      load.acked.push(data);
      // Unpaced, it would leave a backlog that takes far longer to handle than to publish.
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }

  return {
    start: () => app.start({ workers }),
    stop: () => app.stop({ timeoutMs: 500 }),
    publish: (event, data, options) => publishers[event].publish(data, options),
    publishMany: (event, values, options) => publishers[event].publishMany(values, options),
    seen: async () => seen,
    logs: async () => logs,
    status: () => via.status(),
    deadLetters: async () => (await via.deadLetters.list()).items,
    replay: (ids) => via.deadLetters.replay(ids),
    retire: (group) => via.retire(group),
    async beginLoad(event, keys, most) {
      load.isOn = true;
      load.loops = keys.map((key) => publishOn(event, key, most).catch((error) => load.errors.push(error.message)));
    },
    load: async () => ({ acked: load.acked.length, errors: load.errors }),
    async endLoad() {
      load.isOn = false;
      await Promise.all(load.loops);
      return { acked: load.acked, errors: load.errors };
    },
  };
}

/** Keeps a store in states that last only a moment: one method never returns, nor do the exchanges of a group that has ended. */
function stalled(store, [part, method], hasEnded) {
  return {
    name: store.name,
    transactions: store.transactions,
    async open(...values) {
      const opened = await store.open(...values);
      const exchange = (lane, ...rest) => (hasEnded(lane.group) ? never() : opened.inbox.exchange(lane, ...rest));
      const parts = { ...opened, inbox: { ...opened.inbox, exchange } };
      return { ...parts, [part]: { ...parts[part], [method]: never } };
    },
  };
}

/** The first batch that is answered has arrived, but the sender never learns it, and nothing arrives after it. */
function withoutAnswers(remote) {
  return {
    name: remote.name,
    link(host) {
      const link = remote.link(host);
      const send = link.send.bind(link);
      let hasArrived = false;
      link.send = async (...values) => {
        if (!hasArrived) hasArrived = (await send(...values)).kind === "answered";
        return { kind: "unknown", reason: "The answer was lost." };
      };
      return link;
    },
  };
}
