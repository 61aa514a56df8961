import { quote, WirepactError } from "../contract/errors.ts";
import type { Event } from "../contract/event.ts";
import { permanent } from "../contract/verdicts.ts";
import type { Host } from "../runtime/app/host.ts";
import { Encoding } from "../runtime/handler/encoding.ts";
import { Instruments } from "../runtime/telemetry/instruments.ts";
import type { Attempt } from "../transports/port/consumer.ts";
import { type RunKeeper, type RunKey, runIdOf } from "../transports/port/runs.ts";
import type { Transactions, Transport } from "../transports/port/transport.ts";
import type { Awaiting } from "./awaits.ts";
import { runIdFrom } from "./bounds.ts";
import { logFailedRun, storedFormOf } from "./errors.ts";
import { Journal } from "./journal.ts";
import { runOf } from "./run.ts";
import { statusOf } from "./status.ts";
import { Turn } from "./turn.ts";
import type { Run, RunStatus } from "./types.ts";
import { Values } from "./values.ts";
import { holdLost } from "./waits.ts";

export interface Definition {
  readonly via: Transport;
  readonly name: string;
  readonly body: (data: unknown, run: Run) => unknown;
  readonly awaited: readonly string[];
  readonly keepMs: number;
  readonly keepEventsMs: number;
}

/** One workflow in one app: what it does with each of its three kinds of message, and with its handle's calls. */
export class Engine {
  readonly #host: Host;
  readonly #definition: Definition;
  readonly #values: Values;
  #instruments: Instruments | undefined;

  constructor(host: Host, definition: Definition) {
    this.#host = host;
    this.#definition = definition;
    this.#values = new Values(new Encoding(definition.via, host));
  }

  async start(start: Awaiting, data: unknown, attempt: Attempt): Promise<void> {
    const key = this.#keyIn(start, data);
    if ((await this.#keeper.start(key, attempt)) !== "dropped") return;
    this.#logDrop(key, start.event, attempt, "A start was dropped, since its id has a run. Give each run its own id.");
  }

  async deliver(awaiting: Awaiting, data: unknown, attempt: Attempt): Promise<void> {
    const key = this.#keyIn(awaiting, data);
    if (await this.#keeper.deliver(key, attempt, this.#values.encode(data), this.#definition.keepEventsMs)) return;
    this.#logDrop(key, awaiting.event, attempt, "An awaited event was dropped, since its run has ended.");
  }

  readonly turn = async (data: unknown, attempt: Attempt): Promise<void> => {
    const { via, body, awaited, keepMs } = this.#definition;
    const key = this.#keyOfTurn(attempt);
    const held = await this.#keeper.hold(key, attempt);
    if (held === undefined) return;
    const transactions = via.transactions as Transactions;
    this.#instruments ??= Instruments.find();
    const journal = new Journal(held.steps);
    const turn = new Turn(
      {
        key,
        held,
        journal,
        transactions,
        values: this.#values,
        logger: this.#host.logger,
        instruments: this.#instruments,
      },
      keepMs,
    );
    const run = runOf(key.id, { awaited, isSync: transactions.isSync }, turn.ask);
    await turn.play(() => body(data, run), attempt.cancellation);
    if (turn.hasFailedRun) attempt.onDeadLetter?.();
  };

  readonly abandon = async (attempt: Attempt, reason: string): Promise<boolean> => {
    const key = this.#keyOfTurn(attempt);
    const held = await this.#keeper.hold(key, attempt);
    if (held === undefined) return false;
    const cause = new Error(`Its turn was given up. ${reason}`);
    const ending = { state: "failed", error: storedFormOf(cause), keepMs: this.#definition.keepMs } as const;
    if ((await held.record({ steps: [], ending })) === undefined) throw holdLost;
    logFailedRun(this.#host.logger, key, cause);
    return true;
  };

  readonly get = async (id: unknown): Promise<RunStatus | undefined> => {
    const run = await this.#keeper.get(this.#keyOf(id, "get"));
    return run && statusOf(run, this.#values);
  };

  readonly cancel = async (id: unknown): Promise<boolean> => this.#keeper.cancel(this.#keyOf(id, "cancel"));

  get #keeper(): RunKeeper {
    const { via } = this.#definition;
    const { runs } = this.#host.linkTo(via);
    if (runs !== undefined) return runs;
    throw new WirepactError("invalid_config", `${via.name} cannot keep a workflow's runs. Use durable().`);
  }

  #keyOfTurn({ message }: Attempt): RunKey {
    return { workflow: this.#definition.name, id: runIdOf(message.key ?? "") };
  }

  #keyOf(id: unknown, method: string): RunKey {
    return { workflow: this.#definition.name, id: runIdFrom(id, `${method}() was given`, "invalid_argument") };
  }

  /** The id depends only on the data, so no later attempt could do better. */
  #keyIn({ event, id }: Awaiting, data: unknown): RunKey {
    const { name } = this.#definition;
    try {
      const subject = `The id function of workflow ${quote(name)} for ${quote(event.name)} gave`;
      return { workflow: name, id: runIdFrom(id(data as never), subject, "invalid_data") };
    } catch (error) {
      throw permanent(error);
    }
  }

  #logDrop({ workflow, id }: RunKey, event: Event, { message }: Attempt, text: string): void {
    this.#host.logger.warn({ workflow, runId: id, event: event.name, messageId: message.id }, text);
  }
}
