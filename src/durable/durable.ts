import { type Problem, quote } from "../contract/errors.ts";
import { checkOptions } from "../contract/options.ts";
import type { Semantics } from "../transports/port/semantics.ts";
import type { Plan, Transactions, Transport } from "../transports/port/transport.ts";
import { carrierOver } from "./delivery/broker/index.ts";
import { DurableLink, notRunning } from "./link.ts";
import { createOperator, type Operator } from "./operator/operator.ts";
import { fitsLabel } from "./outbox/envelope.ts";
import type { Carrier } from "./ports/carrier.ts";
import { scheduleProblems } from "./schedule/timetable.ts";
import { type Broker, type DurableOptions, knownOptions, settingsOf } from "./settings.ts";

const semantics = {
  delivery: "at-least-once",
  ordering: "per-partition",
  durability: "durable",
  pubSub: true,
  competing: true,
  nativeRequestReply: false,
  nativeStreaming: false,
  partitioning: true,
  backpressure: true,
  cancellation: true,
} as const satisfies Semantics;

const facets = { publisher: true, subscribe: true, serve: false, client: false } as const;

/** A transport for events, and the operator's API for what it holds. */
export interface Durable<Tx = unknown, Sync extends boolean = boolean>
  extends Transport<typeof semantics, typeof facets>,
    Operator {
  readonly transactions: Transactions<Tx, Sync>;
}

/** Events that commit with the store's transactions, and reach other apps through `remote`. It serves one app. */
export function durable<Tx, Sync extends boolean>(options: DurableOptions<Tx, Sync>): Durable<Tx, Sync> {
  checkOptions("durable()", options, knownOptions);
  const settings = settingsOf(options);
  const carrier: Carrier | undefined = isTransport(options.remote) ? carrierOver(options.remote) : options.remote;
  let link: DurableLink | undefined;
  let owner: string | undefined;
  const isTaken = (plan: Plan): boolean => link !== undefined || (owner ?? plan.app) !== plan.app;
  const taken = (): Problem => ({
    subject: "durable",
    message: `This value already belongs to an app, "${owner}".`,
    remedy: "Make one durable() for each app. They may share a store.",
  });
  return {
    name: "durable",
    semantics,
    facets,
    maxMessageBytes: Math.min(settings.maxMessageBytes, carrier?.maxMessageBytes ?? Infinity),
    gathersBatches: true,
    transactions: options.store.transactions,
    check: (plan) => [
      ...(isTaken(plan) ? [taken()] : []),
      ...scheduleProblems(plan),
      ...codecProblems(plan),
      ...groupProblems(plan),
      ...(carrier?.check?.(plan) ?? []),
    ],
    link(plan: Plan): DurableLink {
      owner = plan.app;
      link = new DurableLink(plan, settings, carrier, () => {
        link = undefined;
      });
      return link;
    },
    ...createOperator(() => {
      if (link === undefined) throw notRunning();
      return link;
    }),
  };
}

function isTransport(remote: DurableOptions["remote"]): remote is Broker {
  return remote?.semantics !== undefined;
}

function codecProblems({ codecs }: Plan): Problem[] {
  return codecs
    .filter(({ contentType }) => !fitsLabel(contentType))
    .map(({ contentType }) => ({
      subject: "durable",
      message: `The codec's contentType, ${quote(contentType)}, cannot be written in an envelope.`,
      remedy: "Give it 1 to 100 printable ASCII characters.",
    }));
}

function groupProblems({ consumers }: Plan): Problem[] {
  return consumers.flatMap(({ channel, group }, index) => {
    if (group === undefined) return [];
    if (consumers.findIndex((other) => other.channel === channel && other.group === group) === index) return [];
    return {
      subject: `subscribe(${quote(channel)}) via durable`,
      message: `Group "${group}" already has a handler for it.`,
      remedy: "Give each handler its own group.",
    };
  });
}
