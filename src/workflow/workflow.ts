import { quote, WirepactError } from "../contract/errors.ts";
import { type Event, turnNameOf } from "../contract/event.ts";
import { checkName } from "../contract/names.ts";
import { maxTimerMs, wholeNumber } from "../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../contract/options.ts";
import type { App } from "../runtime/app/app.ts";
import type { HasTransactions, Refused } from "../runtime/app/demands.ts";
import { extensionOf } from "../runtime/app/host.ts";
import type { Transport } from "../transports/port/transport.ts";
import { type Awaiting, checkAwaits, type DataOf } from "./awaits.ts";
import { Engine } from "./engine.ts";
import { Listener } from "./listener.ts";
import type { Run, Workflow, WorkflowOptions } from "./types.ts";

const knownOptions: KnownOptions<WorkflowOptions> = {
  via: true,
  name: true,
  id: true,
  awaits: true,
  concurrency: true,
  limit: true,
  keepMs: true,
  keepEventsMs: true,
};

const week = 7 * 24 * 60 * 60 * 1000;
/** Starts and awaited events only wait for a commit, which they share. */
const intakeConcurrency = 256;

/** Runs a function for each id of an event, as steps that survive crashes and deploys. Call it before `start()`. */
export function workflow<E extends Event, T extends Transport, Result, Awaits extends Awaiting = never>(
  app: Pick<App, "name" | "start">,
  event: E,
  body: (data: DataOf<NoInfer<E>>, run: Run<NoInfer<T>, NoInfer<Awaits>["event"]>) => Result,
  options: WorkflowOptions<DataOf<NoInfer<E>>, T, readonly Awaits[]> &
    (T extends HasTransactions ? unknown : { readonly via: Refused<"A workflow needs durable()."> }),
): Workflow<Awaited<Result>>;
export function workflow(
  app: object,
  event: Event,
  body: (data: unknown, run: Run) => unknown,
  options: WorkflowOptions<unknown, Transport>,
): Workflow {
  const extension = extensionOf(app);
  if (extension === undefined || event?.kind !== "event" || typeof body !== "function") {
    throw new WirepactError("invalid_config", "workflow() takes an app, an event, a function, and options.");
  }
  const subject = `workflow(${quote(options?.name ?? event.name)})`;
  checkOptions(subject, options, knownOptions);
  if (typeof options?.via?.link !== "function" || typeof options.id !== "function") {
    throw new WirepactError("invalid_config", `${subject} needs via: a durable(), and id: (data) => the run's id.`);
  }
  const { via, id, awaits = [], concurrency = 64, limit } = options;
  const name = checkName("workflow", options.name);
  checkAwaits(subject, event, awaits);
  const { host, register } = extension;
  const engine = new Engine(host, {
    ...{ via, name, body, awaited: awaits.map((each) => each.event.name) },
    keepMs: wholeNumber("keepMs", options.keepMs ?? week),
    keepEventsMs: wholeNumber("keepEventsMs", options.keepEventsMs ?? week),
  });
  const handle = { name, get: engine.get, cancel: engine.cancel };
  if (via.transactions === undefined) {
    const message = `${via.name} has no store in which to keep runs.`;
    register({ via, problems: [{ subject: `${subject} via ${via.name}`, message, remedy: "Use durable()." }] });
    return handle;
  }
  const intake = { via, group: name, concurrency: intakeConcurrency };
  const turns = { via, group: name, concurrency, timeoutMs: maxTimerMs, ...(limit !== undefined && { limit }) };
  const listeners = [
    new Listener(host, event, intake, (data, attempt) => engine.start({ event, id }, data, attempt)),
    ...awaits.map((each) => new Listener(host, each.event, intake, (data, at) => engine.deliver(each, data, at))),
    new Listener(host, { ...event, name: turnNameOf(name) }, turns, engine.turn, engine.abandon),
  ];
  for (const { registration } of listeners) register(registration);
  return handle;
}
