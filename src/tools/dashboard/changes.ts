import { WirepactError } from "../../contract/errors.ts";
import { termOf } from "../../durable/operator/search.ts";
import { codecs } from "../system/database.ts";
import { deadLettersOf, type Found } from "../system/messages.ts";
import type { Apps } from "./apps.ts";
import { Change, maxChosen } from "./change.ts";
import { deadMatching, eachRetry } from "./matching.ts";
import type { ChangeRequest, Named, Proposal, Query } from "./page/protocol.ts";

const maxChanges = 100;
const maxPast = 10;

/** The changes that this dashboard has proposed or made lately. */
export class Changes {
  readonly #apps: Apps;
  readonly #kept = new Map<string, Change>();

  constructor(apps: Apps) {
    this.#apps = apps;
  }

  /** Fixes which messages a change is for, and changes nothing. */
  async propose(request: ChangeRequest): Promise<Proposal> {
    const change = new Change(this.#apps, request.verb);
    let failures: string[] = [];
    if ("messages" in request) for (const named of request.messages) await this.#addNamed(change, named);
    else {
      failures = await this.#apps.visitEach(request.query.app, async (member, appKey) => {
        const add = (found: Found): void => change.add(appKey, found, found);
        if (request.verb === "retry") await eachRetry(member, request.query, add);
        else for await (const letter of deadMatching(member, request.query)) add(letter);
      });
    }
    this.#keep(change);
    return change.proposal(failures);
  }

  get(id: string): Change {
    const change = this.#kept.get(id);
    if (change !== undefined) return change;
    throw new WirepactError(
      "not_found",
      "The dashboard has forgotten that change. Search again to see how things are.",
    );
  }

  /** What became of the messages that mention a text and were changed here, the latest change first. */
  pastOf({ text, app }: Query): string[] {
    const term = termOf(text, codecs);
    const past: string[] = [];
    for (const change of [...this.#kept.values()].reverse()) {
      for (const sentence of change.pastOf(term, app)) {
        if (past.length === maxPast) return [...past, `More than these ${maxPast} were handled or discarded here.`];
        past.push(sentence);
      }
    }
    return past;
  }

  /** A letter that is gone is kept in the change all the same, so that it can say what became of its message. */
  #addNamed(change: Change, named: Named): Promise<void> {
    return this.#apps.visit(named.appKey, async (member) => {
      const found = named.id === undefined ? undefined : (await deadLettersOf(member, { id: named.id }).next()).value;
      change.add(named.appKey, found ?? { ...named, app: member.app }, found);
    });
  }

  #keep(change: Change): void {
    let size = [...this.#kept.values()].reduce((sum, each) => sum + each.size, change.size);
    for (const [id, old] of this.#kept) {
      if (old.isRunning || (this.#kept.size < maxChanges && size <= 2 * maxChosen)) continue;
      this.#kept.delete(id);
      size -= old.size;
    }
    this.#kept.set(change.id, change);
  }
}
