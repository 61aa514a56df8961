import { expect, test } from "vitest";
import { Cluster } from "../../chaos/cluster.ts";
import { optionsOf } from "../../chaos/options.ts";
import { certainFaults, rounds } from "../../chaos/schedule.ts";

const names = ["a", "b", "c"];

/** Three nodes that note what is done to them. The cluster is whole at the second look after a node's return. */
function clusterOf({ used = names, heals = true, withinMs = undefined }) {
  const done = [];
  let looksToWhole = 0;
  const nodes = names.map((name) => {
    const note = (what) => () => {
      done.push(`${what} ${name}`);
      looksToWhole = heals ? 1 : Number.POSITIVE_INFINITY;
    };
    const acts = ["kill", "restart", "freeze", "thaw"].map((what) => [what, note(what)]);
    return { name, isInUse: async () => used.includes(name), ...Object.fromEntries(acts) };
  });
  const cluster = new Cluster(nodes, async () => looksToWhole-- <= 0 && done.push("whole") > 0, withinMs);
  return { cluster, done, strike: (kind, target) => cluster.strike(kind, target, 0, () => {}) };
}

test.concurrent("a node is struck only once the cluster is whole again", async ({ expect }) => {
  const { done, strike } = clusterOf({});
  expect(await Promise.all([strike("killNode", "a"), strike("freezeNode", "b")])).toEqual([true, true]);
  expect(done).toEqual(["whole", "kill a", "restart a", "whole", "freeze b", "thaw b", "whole"]);
});

test.concurrent("a fault passes over a node that no app uses", async ({ expect }) => {
  const { done, strike } = clusterOf({ used: ["a"] });
  expect(await strike("killNode", "b")).toBe(true);
  expect(done).toEqual(["whole", "kill a", "restart a", "whole"]);
});

test.concurrent("a fault does not count if no app uses any node", async ({ expect }) => {
  const { done, strike } = clusterOf({ used: [], withinMs: 200 });
  expect(await strike("freezeNode", "a")).toBe(false);
  expect(done).toEqual(["whole"]);
});

test.concurrent("a cluster that does not heal is reported, and struck no more", async ({ expect }) => {
  const { cluster, done, strike } = clusterOf({ heals: false, withinMs: 200 });
  expect(await Promise.all([strike("killNode", "a"), strike("freezeNode", "b")])).toEqual([true, false]);
  expect(done).toEqual(["whole", "kill a", "restart a"]);
  expect(cluster.problem).toBe("The cluster was not whole after killNode a.");
});

test.each([
  [names, ["freezeNode", "killNode"]],
  [[], []],
])("with the nodes %j a storm has the faults %j, and they must strike", (nodes, expected) => {
  const one = ["x"];
  const targets = { replicas: one, apps: one, clocks: one, freeClocks: one, proxies: one, servers: [], nodes };
  const { storm } = rounds(1, targets, 5000).next().value;
  const ofNodes = (kinds) => kinds.filter((kind) => kind.endsWith("Node")).sort();
  expect(ofNodes(storm.map(({ kind }) => kind))).toEqual(expected);
  expect(ofNodes(certainFaults(nodes.length))).toEqual(expected);
});

test.each([
  ["--nodes 3", "--nodes 3 needs --remote rabbitmq or --remote kafka"],
  ["--nodes 2 --remote kafka", '--nodes must be one of 1, 3, but it is "2"'],
  ["--nodes 3 --remote kafka --skip killNode,freezeNode", "--nodes 3 must strike a node"],
])("%s is refused", (args, reason) => {
  expect(() => optionsOf(args.split(" "))).toThrow(reason);
});
