import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, type Conditions, type ReplicaSettings, refusedToStart, type Usage } from "./replica/protocol.ts";
import type { AppName, LibraryName, Variant } from "./topology.ts";

const startMs = 120_000;
/** Twice what `stop()` allows its handlers, and a stall on top. */
const stopMs = 40_000;

export interface Stage {
  readonly program: string;
  /** The file descriptor that takes the processes' output. */
  readonly log: number;
  /** A process ended unasked, or did not end when it was asked. */
  onCrash(what: string): void;
}

/** Each process takes the next of the libraries, and the next release. */
type Place = Omit<ReplicaSettings, "library"> & { readonly libraries: readonly LibraryName[] };

/** A place for a process of an app, and the process that fills it at the moment. */
export class Replica {
  readonly app: AppName;
  readonly name: string;
  readonly variant: Variant | undefined;
  readonly #stage: Stage;
  #settings: Place;
  #starts = 0;
  /** It is cleared before the process is ended on purpose. */
  #child: ChildProcess | undefined;
  readonly #alive = new Set<ChildProcess>();

  constructor(settings: Place, stage: Stage) {
    this.app = settings.app;
    this.name = settings.name;
    this.variant = settings.variant;
    this.#settings = settings;
    this.#stage = stage;
  }

  /** Tries again while the app refuses to start, as a supervisor would. */
  async start(): Promise<void> {
    const endsAt = Date.now() + startMs;
    for (;;) {
      const child = this.#spawn();
      const deadline = AbortSignal.timeout(Math.max(0, endsAt - Date.now()));
      const [ready] = await Promise.race([once(child, "message", { signal: deadline }), once(child, "exit")]).catch(
        () => [],
      );
      if (ready === "ready") return;
      if (ready !== refusedToStart) throw new Error(`${this.name} crashed at its start, or took over ${startMs} ms.`);
      await sleep(1000);
    }
  }

  set(conditions: Partial<Conditions>): void {
    this.#settings = { ...this.#settings, ...conditions };
    this.#send({ rate: this.#settings.rate });
  }

  /** Has it publish a message whose handlers block the event loop. */
  publishBlocker(): void {
    this.#send("block");
  }

  finishJobs(): void {
    this.#send("finish");
  }

  measure(): Promise<Usage> {
    return this.#ask("measure");
  }

  /** An app starts even if its broker has not answered yet. */
  async isConnected(): Promise<boolean> {
    return (await this.#ask<{ isConnected: boolean }>("probe")).isConnected;
  }

  async freeze(ms: number): Promise<void> {
    const child = this.#child;
    child?.kill("SIGSTOP");
    await sleep(ms);
    child?.kill("SIGCONT");
  }

  /** The signal is sent before this returns. */
  async kill(): Promise<void> {
    this.#child = undefined;
    await Promise.all([...this.#alive].map((child) => child.kill("SIGKILL") && once(child, "exit")));
  }

  async stop(): Promise<void> {
    const child = this.#child;
    if (child === undefined) return;
    this.#send("stop");
    this.#child = undefined;
    const [code] = await once(child, "exit", { signal: AbortSignal.timeout(stopMs) }).catch(() => ["no exit"]);
    if (code !== 0) this.#stage.onCrash(`${this.name} did not stop cleanly: ${code}`);
    await this.kill();
  }

  async #ask<Answer>(command: Command): Promise<Answer> {
    if (this.#child === undefined) throw new Error(`${this.name} is not running.`);
    this.#send(command);
    const [answer] = await once(this.#child, "message", { signal: AbortSignal.timeout(stopMs) });
    return answer;
  }

  #send(command: Command): void {
    // A process that has just died is reported by its exit.
    this.#child?.send(command, () => {});
  }

  #spawn(): ChildProcess {
    const { program, log, onCrash } = this.#stage;
    const { libraries, ...settings } = this.#settings;
    const library = libraries[this.#starts % libraries.length];
    const release = settings.release + this.#starts;
    const name = `${this.name}.${++this.#starts}`;
    const child = fork(program, [JSON.stringify({ ...settings, name, library, release })], {
      execArgv: ["--expose-gc"],
      stdio: ["ignore", log, log, "ipc"],
    });
    this.#child = child;
    this.#alive.add(child);
    return child.once("exit", (code, signal) => {
      this.#alive.delete(child);
      if (this.#child !== child) return;
      this.#child = undefined;
      if (code !== refusedToStart) onCrash(`${name} ended by itself: ${signal ?? code}`);
    });
  }
}
