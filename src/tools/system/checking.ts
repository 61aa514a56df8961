import { messageOf } from "../../contract/errors.ts";
import { type Event, faultOf, isTurnName } from "../../contract/event.ts";
import { toMessage } from "../../durable/inbox/handling/handling.ts";
import { allStages, type WaitingRow } from "../../durable/ports/reports.ts";
import type { RunState } from "../../durable/ports/runs.ts";
import type { AppStore } from "../../durable/ports/store.ts";
import { startEventOf } from "../../durable/runs/messages.ts";
import { Encoding, type EncodingSettings } from "../../runtime/handler/encoding.ts";
import { MessageReader } from "../../runtime/subscribe/reader.ts";
import type { StoredApp } from "./database.ts";

/** At the stage `run`, it is the start of an unfinished run, which each turn reads again. Its lane is the workflow. */
interface Stored extends Pick<WaitingRow, "messageId" | "event" | "lane" | "envelope"> {
  readonly stage: WaitingRow["stage"] | "run";
  readonly state: WaitingRow["state"] | RunState;
  readonly runId?: string | undefined;
}

/** A message that a subscriber could not read. */
export interface Unreadable extends Omit<Stored, "envelope">, Pick<StoredApp, "app" | "database"> {
  readonly reason: string;
}

/** A store also ends a page at a few megabytes. */
const pageRows = 10_000;
const maxReasonLength = 1000;
/** Every envelope contains the empty fragment. */
const everything = [new Uint8Array(0)];

/** Reads stored messages as subscribers of some events would. It keeps the first failures, and counts the rest. */
export class ContractCheck {
  checked = 0;
  failed = 0;
  readonly failures: Unreadable[] = [];
  /** How many messages there are of each event that it was not given. */
  readonly unchecked = new Map<string, number>();
  readonly #readers = new Map<string, MessageReader>();
  readonly #limit: number;

  constructor(events: readonly Event[], settings: EncodingSettings, limit: number) {
    // The bound on bytes is the sender's to check.
    const encoding = new Encoding({ name: "durable", maxMessageBytes: Number.POSITIVE_INFINITY }, settings);
    for (const event of [...events, ...events.map(faultOf)]) {
      this.#readers.set(event.name, new MessageReader(event, encoding, true));
    }
    this.#limit = limit;
  }

  async read({ app, database, withStore }: StoredApp, onPage: () => void): Promise<void> {
    await withStore(async (store) => {
      for await (const page of pagesOf(store)) {
        for (const stored of page) await this.#readOne(stored, { app, database });
        onPage();
      }
    });
  }

  async #readOne(stored: Stored, place: Pick<StoredApp, "app" | "database">): Promise<void> {
    const { messageId, event, stage, state, lane, runId, envelope } = stored;
    // A turn or a timer is a copy of its run's start, which is checked once.
    if (isTurnName(event)) return;
    const reader = this.#readers.get(event);
    if (reader === undefined) return void this.unchecked.set(event, (this.unchecked.get(event) ?? 0) + 1);
    this.checked++;
    try {
      await reader.read({ message: toMessage({ id: messageId, event, key: undefined, envelope }) });
    } catch (error) {
      if (++this.failed > this.#limit) return;
      const reason = messageOf(error).slice(0, maxReasonLength);
      this.failures.push({ ...place, messageId, event, stage, state, lane, runId, reason });
    }
  }
}

/** The stages come in the order that messages pass them, so one that moves on meanwhile is met again. */
async function* pagesOf({ reports, runs, deadLetters }: AppStore): AsyncIterable<readonly Stored[]> {
  for (const stage of allStages) {
    // Publishers that are faster than this must not keep it going for ever.
    const end = stage === "unrouted" ? Number.POSITIVE_INFINITY : await reports.lastSeq(stage);
    for (let after = 0; after < end; ) {
      const page = await reports.scan(stage, everything, after, pageRows);
      yield page;
      after = page.at(-1)?.seq ?? end;
    }
  }
  const [newest] = await runs.list({ limit: 1 });
  for (let after = 0; newest !== undefined && after < newest.seq; ) {
    const page = await runs.starts(after, pageRows);
    yield page.map((run) => ({
      ...run,
      event: startEventOf(run.source),
      stage: "run",
      lane: run.workflow,
      runId: run.id,
    }));
    after = page.at(-1)?.seq ?? newest.seq;
  }
  let before: number | undefined;
  do {
    const page = await deadLetters.list({}, before, pageRows);
    yield page.map((letter) => ({ ...letter, state: "dead", lane: letter.group ?? letter.destination }));
    before = page.at(-1)?.seq;
  } while (before !== undefined);
}
