import { randomUUID } from "node:crypto";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import type { Term } from "../../durable/operator/search.ts";
import { Census, type Failed } from "../system/causes.ts";
import { type Chosen, change, chosenOf, fatesOf, tallyOf } from "../system/changing.ts";
import type { Found } from "../system/messages.ts";
import { type Fate, obstaclesOf, type Verb, verbs } from "../system/outcomes.ts";
import { placeOf } from "../system/reading.ts";
import { figure } from "../system/words.ts";
import type { Apps } from "./apps.ts";
import type { Progress, Proposal } from "./page/protocol.ts";
import { restFactor } from "./watch.ts";

export const maxChosen = 250_000;
/** So much of the messages' data is remembered, for a search that comes after they have been handled. */
const maxRememberedBytes = 1024 * 1024;
const maxNamedCauses = 8;
const maxNames = 8;
const maxReasons = 3;

interface Entry extends Chosen {
  readonly app: string;
  readonly contents: Parameters<Term["placeIn"]>[0] | undefined;
}

/** One replay, discard or retry. It is proposed, then confirmed, and then its messages are followed. */
export class Change {
  readonly id = randomUUID();
  readonly #apps: Apps;
  readonly #verb: Verb;
  readonly #census = new Census();
  readonly #parts = new Map<string, { readonly generation: number; readonly entries: Entry[] }>();
  readonly #fates = new Map<Chosen, Fate>();
  readonly #names = new Set<string>();
  #bytes = 0;
  #phase: Progress["phase"] = "proposed";
  #taken = 0;
  #changed = 0;
  #failure: string | undefined;
  #confirmedAt = "";
  #nextLookAt = 0;

  constructor(apps: Apps, verb: Verb) {
    this.#apps = apps;
    this.#verb = verb;
  }

  get size(): number {
    return this.#census.count;
  }

  get isRunning(): boolean {
    return this.#phase === "running";
  }

  /** `found` is the whole message, if it is still there. */
  add(appKey: string, message: Failed & Omit<Chosen, "runId">, found?: Found): void {
    if (this.size === maxChosen) {
      const remedy = "Narrow the search, or use the wirepact command, which has no such limit.";
      throw new WirepactError("too_large", `More than ${figure(maxChosen)} messages match. ${remedy}`);
    }
    this.#census.add(message);
    const chosen = chosenOf(message);
    if (this.#names.size < maxNames) this.#names.add(chosen.runId ?? found?.key ?? message.messageId);
    this.#bytes += (found?.body.length ?? 0) + (found?.reason?.length ?? 0) + (found?.cause?.length ?? 0) + 200;
    const contents = found && this.#bytes <= maxRememberedBytes ? contentsOf(found) : undefined;
    const part = this.#parts.get(appKey) ?? { generation: this.#apps.watchOf(appKey).database.generation, entries: [] };
    this.#parts.set(appKey, part);
    part.entries.push({ ...chosen, app: message.app, contents });
  }

  proposal(failures: readonly string[]): Proposal {
    const causes = this.#census.causes().slice(0, maxNamedCauses);
    return { id: this.id, verb: this.#verb, count: this.size, causes, names: [...this.#names], failures };
  }

  /** It runs once, however often it is confirmed, and goes on if the page is closed. */
  confirm(): void {
    if (this.#phase !== "proposed") return;
    this.#phase = "running";
    this.#confirmedAt = new Date().toISOString();
    this.#run().then(
      () => (this.#phase = this.#verb === "discard" ? "ended" : "following"),
      (error: unknown) => this.#end(`It stopped part-way. ${messageOf(error)}`),
    );
  }

  async progress(): Promise<Progress> {
    if (this.#phase === "following" && performance.now() >= this.#nextLookAt) await this.#look();
    const reasons = new Set<string>();
    for (const { reason } of this.#fates.values()) if (reason && reasons.size < maxReasons) reasons.add(reason);
    return {
      ...{ id: this.id, verb: this.#verb, phase: this.#phase, total: this.size },
      ...{ taken: this.#taken, changed: this.#changed, failure: this.#failure },
      fates: tallyOf(this.#fates.values()),
      reasons: [...reasons],
      obstacles: this.#phase === "following" ? this.#obstacles() : [],
    };
  }

  /** What is known to have become of its messages that have a term, a sentence each. */
  *pastOf(term: Term, only: string): Iterable<string> {
    // If someone else took some of them, any one may be theirs.
    const isOurs = this.#changed === this.size;
    for (const [appKey, { entries }] of isOurs && this.#phase !== "proposed" ? this.#parts : []) {
      for (const entry of only === "" || only === appKey ? entries : []) {
        const isGone = this.#verb === "discard" || this.#fates.get(entry)?.state === "handled";
        if (!isGone || entry.contents === undefined || term.placeIn(entry.contents) === undefined) continue;
        const what = `${verbs[this.#verb].done.toLowerCase()} here at ${this.#confirmedAt}`;
        const subject = `${entry.event} ${entry.messageId} (${entry.app}, ${placeOf(entry)})`;
        yield this.#verb === "discard" ? `Discarded: ${subject}, ${what}.` : `Handled: ${subject}, ${what}.`;
      }
    }
  }

  async #run(): Promise<void> {
    for (const [appKey, { entries }] of this.#parts) {
      await this.#apps.visit(appKey, (member) =>
        change(this.#verb, member, entries, (taken, changed) => {
          this.#taken += taken;
          this.#changed += changed;
        }),
      );
    }
  }

  async #look(): Promise<void> {
    const startedAt = performance.now();
    this.#nextLookAt = Number.POSITIVE_INFINITY;
    try {
      for (const [appKey, { generation, entries }] of this.#parts) {
        const pending = entries.filter((entry) => (this.#fates.get(entry)?.state ?? "waiting") === "waiting");
        if (pending.length === 0) continue;
        const fates = await this.#apps.visit(appKey, (member) => fatesOf(member, pending));
        if (this.#apps.watchOf(appKey).database.generation !== generation) {
          return this.#end("Its database was replaced, so what became of the rest is not known.");
        }
        for (const [entry, fate] of fates) this.#fates.set(entry, fate);
      }
      if (tallyOf(this.#fates.values()).waiting === 0) this.#phase = "ended";
    } finally {
      this.#nextLookAt = performance.now() + (performance.now() - startedAt) * restFactor;
    }
  }

  #obstacles(): string[] {
    return [...this.#parts].flatMap(([appKey, { entries }]) => {
      const status = this.#apps.watchOf(appKey).apps.find(({ key }) => key === appKey)?.status;
      const waiting = entries.filter((entry) => this.#fates.get(entry)?.state === "waiting");
      return status === undefined || waiting.length === 0 ? [] : obstaclesOf(status, waiting);
    });
  }

  #end(failure: string): void {
    this.#phase = "ended";
    this.#failure = failure;
  }
}

/** The body is copied, since it may be a view of a whole page of rows. */
function contentsOf(found: Found): Entry["contents"] {
  const { id, messageId, key, correlationId, headers, contentType, body, data, event, lane, reason, cause } = found;
  const labels = { id, event, lane, reason, cause };
  return { messageId, key, correlationId, headers, contentType, body: Uint8Array.from(body), data, ...labels };
}
