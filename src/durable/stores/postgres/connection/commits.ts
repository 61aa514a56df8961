import { Pace } from "../../../../flow/pace.ts";
import { performance } from "../../../../flow/real-time.ts";
import { pause } from "../../../../flow/waiting.ts";
import { newLock, type Session } from "./session.ts";

/** The rest between looks. It grows while a transaction stays open. */
const look = { minMs: 2, maxMs: 20 };
const tellSql = "SELECT pg_notify($2, $3), $1::integer";

/**
 * Wakes a relay after the user's transaction commits. Nothing inside that transaction notifies, since NOTIFY makes
 * commits take turns. A commit that the store does not run is found by looking, only while such a transaction is open.
 */
export class Commits {
  /** Shared by each transaction that has published and whose end must be looked for. */
  readonly lock = newLock();
  /** Whether this process relays. Otherwise another must be told. */
  isRelaying = false;
  readonly #session: Session;
  readonly #stopping = new AbortController();
  readonly #pace = new Pace();
  #mustLook = false;
  #mustTell = false;
  #looking: Promise<void> | undefined;
  #telling: Promise<void> | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  readonly committed = (): void => {
    if (this.isRelaying) this.#session.listener?.("outbox");
    else {
      this.#mustTell = true;
      this.#telling ??= this.#tell();
    }
  };

  /** A transaction now shares the lock. */
  expect(): void {
    this.#mustLook = true;
    this.#looking ??= this.#look();
  }

  /** Sends a last wake, for a script that stops right after its commit. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#looking, this.#telling]);
  }

  /** A wake that fails is left to the relay's next round, here and below. */
  async #tell(): Promise<void> {
    const session = this.#session;
    do {
      this.#mustTell = false;
      session.listener?.("outbox");
      const startedAt = performance.now();
      await session.query(tellSql, [session.channel, `${session.sender}\noutbox`], { name: "tell" }).catch(() => {});
      if (!this.#mustTell) break;
      this.#pace.note(startedAt);
      await this.#pace.rest(this.#stopping.signal);
    } while (this.#mustTell);
    this.#telling = undefined;
  }

  async #look(): Promise<void> {
    const { signal } = this.#stopping;
    let restMs = look.minMs;
    do {
      await pause(restMs, signal);
      restMs = Math.min(look.maxMs, restMs * 2);
      this.#mustLook = false;
      const [isOpen, hasDue] = await this.#session
        .call("look_for_commits", [this.lock, !this.isRelaying])
        .catch(() => []);
      if (hasDue === "t") this.#session.listener?.("outbox");
      if (isOpen === "t") this.#mustLook = true;
    } while (this.#mustLook && !signal.aborted);
    this.#looking = undefined;
  }
}
