import type { Layout } from "../../drivers/layout.ts";
import { pipeline, type Workload } from "../../drivers/pipeline.ts";
import { postgresPipeline } from "../../drivers/postgres-pipeline.ts";
import { graphileWorker, pgBoss } from "../../drivers/postgres-stack.ts";
import { bulk, onEachStore } from "../../drivers/stores.ts";
import { versionOf } from "../../harness/prepare.ts";
import type { Side } from "../../harness/row.ts";

const hotKey: Workload = { ...bulk, messages: 3000, keys: "one" };
const groups: Workload = { ...bulk, messages: 4000, copies: 20 };
const destinations: Workload = { ...bulk, messages: 6000, copies: 10 };
const transactional: Workload = { ...bulk, messages: 8000 };

// Made once, so that both stores' rows share each peer's run.
const serialQueue = postgresPipeline({ ...graphileWorker, layout: { ordered: true } }, { ...hotKey, messages: 1000 });
const jobPerGroup = postgresPipeline({ ...graphileWorker, layout: { groups: 20 } }, { ...groups, messages: 3000 });
const bossInTransaction = postgresPipeline({ ...pgBoss, layout: { transactional: true } }, transactional);

const graphile = {
  servers: ["postgres"],
  target: 1,
  peerName: `Graphile Worker ${versionOf("graphile-worker")}`,
} as const;

const boss = {
  unit: "msg/s",
  target: 1,
  peerName: `pg-boss ${versionOf("pg-boss")}`,
  note: "The peer handles up to 2,000 jobs in one transaction, so one failure undoes them all.",
  servers: ["postgres"],
  peer: bossInTransaction,
} as const;

export default onEachStore((store) => {
  const side =
    (workload: Workload, layout?: Layout): Side =>
    async (trial) =>
      pipeline(trial, workload, await store.entry(trial, layout));
  const unequal = store.name === "sqlite" ? (["engine", "hop"] as const) : [];
  return {
    "hot-key": {
      ...graphile,
      unequal,
      work: "Every message has the same key, so they are handled one at a time.",
      unit: "msg/s",
      note: "The peer puts its jobs in one named queue, which keeps their order.",
      ours: side(hotKey),
      peer: serialQueue,
    },
    groups: {
      ...graphile,
      unequal,
      work: "20 groups in one app each handle every message.",
      unit: "deliveries/s",
      note: "The peer adds a job for each group, and keeps no key order.",
      ours: side(groups, { groups: 20 }),
      peer: jobPerGroup,
    },
    destinations: {
      work: "10 apps on the mesh each handle every message.",
      unit: "deliveries/s",
      peerName: "Wirepact, 1 destination",
      ours: side(destinations, { destinations: 10 }),
      peer: side({ ...bulk, messages: 60_000 }, { destinations: 1 }),
    },
    ...(store.name === "sqlite" && {
      transactional: {
        ...boss,
        unequal: [...unequal, "larger transactions"],
        work: "Each handler inserts a row, which commits with the message's settlement.",
        ours: side(transactional, { transactional: true }),
      },
    }),
    ...(store.name === "pg" && {
      "transactional-shared": {
        ...boss,
        unequal: ["larger transactions"],
        work: "Each handler inserts a row, and with shareTransactions up to 50 of them share a commit.",
        ours: side(transactional, { transactional: true, shareTransactions: true }),
      },
    }),
  };
});
