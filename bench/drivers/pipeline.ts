import type { Child } from "../harness/process.ts";
import type { Measurement } from "../harness/row.ts";
import { now } from "../harness/statistics.ts";
import type { Trial } from "../harness/trial.ts";
import type { Range } from "./arrivals.ts";
import type * as roles from "./pipeline-roles.ts";
import { warmUp } from "./warm-up.ts";

export interface Workload extends roles.Shape {
  readonly messages: number;
  /** The groups or apps that each get every order. The default is 1. */
  readonly copies?: number;
}

export interface Entry<Options> {
  /** A module within bench/ whose exports are a `Contender`. */
  readonly contender: string;
  readonly options: Options;
  /** Both ends run in one process, where the receiver starts first too. */
  readonly inOneProcess?: boolean;
  /** Further receiving processes, each of which must get every order. */
  readonly replicas?: number;
  /** Reads a running total of commits, from outside the measured processes. */
  readonly commits?: () => number | Promise<number>;
  /** Resolves when a broker, asked from outside, has recorded this many orders in all as handled. */
  readonly recorded?: (total: number) => Promise<void>;
}

export const rolesModule = "drivers/pipeline-roles.ts";

export interface Ends {
  readonly sender: Child<typeof roles.sender>;
  readonly receiver: Child<typeof roles.receiver>;
  readonly replicas: readonly Child<typeof roles.receiver>[];
}

export async function startEnds(trial: Trial, entry: Entry<unknown>): Promise<Ends> {
  const { contender, options, inOneProcess, replicas: length = 0 } = entry;
  const setup = { contender, options, orderBytes: trial.orderBytes };
  if (inOneProcess) {
    const both = await trial.spawn<typeof roles.both>(rolesModule, "both", setup);
    return { receiver: both, sender: both, replicas: [] };
  }
  const startReceiver = (): Promise<Ends["receiver"]> =>
    trial.spawn<typeof roles.receiver>(rolesModule, "receiver", setup);
  const receiver = await startReceiver();
  const replicas = await Promise.all(Array.from({ length }, startReceiver));
  return { receiver, replicas, sender: await trial.spawn<typeof roles.sender>(rolesModule, "sender", setup) };
}

/** Resolves to the time of the last settlement at either end. */
export async function settle({ sender, receiver, replicas }: Ends): Promise<number> {
  const ends = [...new Set([sender, receiver, ...replicas])];
  return Math.max(...(await Promise.all(ends.map(({ call }) => call.settle()))));
}

/** Adds the commits made during `pass` to its figures, if the entry can count them. */
export async function countingCommits(
  { commits }: Entry<unknown>,
  messages: number,
  pass: () => Promise<Measurement>,
): Promise<Measurement> {
  if (!commits) return pass();
  const before = await commits();
  const measurement = await pass();
  return { ...measurement, commitsPerMessage: ((await commits()) - before) / messages };
}

/** Times a pass of orders that have not been sent before. The workload's `messages` are scaled first. */
export type Pass = (workload: Workload) => Promise<Measurement>;

/** Starts both ends, and warms them up on a workload. */
export async function startPipeline(
  trial: Trial,
  warming: Workload,
  entry: Entry<unknown>,
): Promise<Ends & { readonly pass: Pass }> {
  const ends = await startEnds(trial, entry);
  const { sender, receiver, replicas } = ends;
  const receivers = [receiver, ...replicas];

  async function send(range: Range, { inFlight, perTransaction, keys, copies = 1 }: Workload): Promise<Measurement> {
    await Promise.all(receivers.map(({ call }) => call.expect(range, copies)));
    const load = await sender.call.publish(range, { inFlight, keys, perTransaction: trial.fitted(perTransaction) });
    let settledAt = await settle(ends);
    if (entry.recorded) settledAt = await entry.recorded(range.first + range.count).then(now);
    return {
      value: (range.count * copies * receivers.length) / ((settledAt - load.startedAt) / 1000),
      messages: range.count,
      ...(await receiver.call.report()),
      publishP50Ms: load.p50Ms,
      publishP99Ms: load.p99Ms,
    };
  }

  let unused = await warmUp(trial.scaled(warming.messages), (range) => send(range, warming));
  const pass: Pass = (workload) => {
    const range = { first: unused, count: trial.scaled(workload.messages) };
    unused += range.count;
    return countingCommits(entry, range.count, () => send(range, workload));
  };
  return { ...ends, pass };
}

/** Sends orders from one process to another. The value is deliveries a second, from first publish to last settlement. */
export async function pipeline<Options>(trial: Trial, workload: Workload, entry: Entry<Options>): Promise<Measurement> {
  return (await startPipeline(trial, workload, entry)).pass(workload);
}
