import type { Pool, PoolClient } from "pg";
import { type OwnPool, poolBeside } from "../../../../flow/drivers/pg-pools.ts";
import { pause, Wakeup } from "../../../../flow/waiting.ts";
import { bounded, isWritable, runOn } from "./connections.ts";
import { isPooled } from "./pooler.ts";
import type { Session } from "./session.ts";

const everything = "outbox\ndelivery\ninbox";
/** A connection that only listens would never find out that it had stalled. */
const heartbeatMs = 5000;
const reconnectMs = 500;
/** Polling rests for a tenth of the time since it last found work, within these bounds. */
const poll = { minMs: 10, maxMs: 250 };

/** Brings one app the wakes of other processes: by LISTEN, or by polling where a pooler is in the way. */
export class Wakes {
  readonly #session: Session;
  readonly #own: OwnPool;
  readonly #stopping = new AbortController();

  constructor(session: Session, model: Pool) {
    this.#session = session;
    this.#own = poolBeside(model, 1);
    void this.#run();
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#own.close();
  }

  /** Failures are not logged here: the workers' own rounds report a database that is away. */
  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      let client: PoolClient | undefined;
      try {
        client = await this.#own.pool.connect();
        if (await bounded(client, heartbeatMs, isPooled(client))) break;
        this.#session.isDirect = true;
        await this.#listen(client);
      } catch {
        await pause(reconnectMs, signal);
      } finally {
        client?.release(true);
      }
    }
    await this.#poll();
  }

  async #listen(client: PoolClient): Promise<void> {
    const session = this.#session;
    const { signal } = this.#stopping;
    const broken = new Wakeup();
    client.on("error", () => broken.wake());
    client.on("notification", ({ channel, payload = "" }) => {
      if (channel === session.channel && !payload.startsWith(session.sender)) session.wake(payload);
    });
    const run = runOn(client);
    const listen = async (): Promise<void> => {
      // A primary that was made read-only still takes LISTEN, and has nothing more to tell.
      if (!(await bounded(client, heartbeatMs, isWritable(run)))) throw new Error("The server is read-only.");
      await bounded(client, heartbeatMs, run(`LISTEN ${session.channel}`));
    };
    await listen();
    session.wake(everything);
    while (!signal.aborted) {
      await broken.wait(heartbeatMs, signal);
      if (!signal.aborted) await listen();
    }
  }

  /** Only a change wakes, so work that waits for a stopped neighbour does not keep polling quick. */
  async #poll(): Promise<void> {
    const { signal } = this.#stopping;
    let known = new Set<string>();
    let foundAt = performance.now();
    while (!signal.aborted) {
      const rows = await this.#session.rows("due_work").catch(() => []);
      for (const row of rows) {
        if (known.has(row.join())) continue;
        foundAt = performance.now();
        this.#session.wake(row[1] === null ? "outbox" : `${row[0]}\t${row[1]}`);
      }
      known = new Set(rows.map((row) => row.join()));
      await pause(Math.min(poll.maxMs, Math.max(poll.minMs, (performance.now() - foundAt) / 10)), signal);
    }
  }
}
