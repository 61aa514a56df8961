import { setTimeout as sleep } from "node:timers/promises";
import { eventually, patienceMs } from "./eventually.ts";
import { rotated } from "./rotated.ts";

export const nodeFaults = ["killNode", "freezeNode"] as const;
export type NodeFault = (typeof nodeFaults)[number];

export interface BrokerNode {
  readonly name: string;
  /** Whether an app sends it something in the next moment. */
  isInUse(): Promise<boolean>;
  kill(): Promise<void>;
  restart(): Promise<void>;
  freeze(): void;
  thaw(): void;
}

/** Takes a broker's nodes away one at a time, since its promises hold only while most of them run. */
export class Cluster {
  readonly nodes: readonly BrokerNode[];
  /** Set if the cluster did not become whole. No node is struck after that. */
  problem: string | undefined;
  readonly #isWhole: () => Promise<boolean>;
  readonly #withinMs: number;
  #turn: Promise<unknown> | undefined;

  constructor(nodes: readonly BrokerNode[], isWhole: () => Promise<boolean>, withinMs = 2 * patienceMs) {
    this.nodes = nodes;
    this.#isWhole = isWhole;
    this.#withinMs = withinMs;
  }

  /** Resolves once the faults so far are over, and the cluster has been seen whole or given up on. */
  calm(): Promise<unknown> {
    this.#turn ??= this.#awaitWhole("before the first fault");
    return this.#turn;
  }

  /** Strikes the target, or the next node that an app uses. Says whether it found one, once the cluster is whole again. */
  strike(kind: NodeFault, target: string, ms: number, log: (line: string) => void): Promise<boolean> {
    const turn = this.calm().then(async () => {
      const node = this.problem === undefined ? await this.#firstInUse(target) : undefined;
      if (node === undefined) return false;
      log(`${kind} ${node.name} begins`);
      await (kind === "killNode" ? node.kill() : node.freeze());
      await sleep(ms);
      await (kind === "killNode" ? node.restart() : node.thaw());
      log(`${node.name} is back`);
      await this.#awaitWhole(`after ${kind} ${node.name}`);
      log(this.problem ?? "The cluster is whole.");
      return true;
    });
    this.#turn = turn;
    return turn;
  }

  async #awaitWhole(when: string): Promise<void> {
    let failure = "";
    const look = (): Promise<boolean> => {
      failure = "";
      return this.#isWhole().catch((error: unknown) => {
        failure = ` The last look failed: ${error}`;
        return false;
      });
    };
    if (!(await eventually(look, this.#withinMs))) this.problem = `The cluster was not whole ${when}.${failure}`;
  }

  async #firstInUse(target: string): Promise<BrokerNode | undefined> {
    const first = this.nodes.findIndex(({ name }) => name === target);
    let found: BrokerNode | undefined;
    await eventually(async () => {
      for (const node of rotated(this.nodes, first)) if (found === undefined && (await node.isInUse())) found = node;
      return found !== undefined;
    }, this.#withinMs);
    return found;
  }
}
