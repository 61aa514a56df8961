import { execFile, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chownSync, closeSync, mkdtempSync, openSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export interface HomeOptions {
  /** Whom to run as when this process is root, for servers that refuse root. */
  readonly user?: string;
  /** What ends the server and its children at once. The default is SIGKILL. */
  readonly killSignal?: NodeJS.Signals;
  readonly env?: NodeJS.ProcessEnv;
}

/** A temporary folder, and the one server process that lives in it at a time. */
export interface Home {
  readonly folder: string;
  /** Runs a command to its end, as the server's user, and resolves to its output. */
  run(binary: string, args: readonly string[]): Promise<string>;
  /** Starts the server and waits until it is ready. A failure carries its log. */
  start(binary: string, args: readonly string[], isReady: (log: string) => boolean | Promise<boolean>): Promise<void>;
  /** Signals the server, if it is running, and waits for its exit. The folder stays. */
  end(signal?: NodeJS.Signals): Promise<void>;
  /** Signals the server, if it is running, and waits for nothing. */
  signal(signal: NodeJS.Signals): void;
  /** Kills the server and deletes the folder. */
  remove(): Promise<void>;
}

const readyTimeoutMs = 90_000;

// Reads the server's current process id, a line at a time. Its input closes however this process ends, SIGKILL
// included, so nothing is left behind and no signal handler is needed.
const watchdogScript = `
  while read -r line; do pid=$line; done
  if [ -n "$pid" ]; then
    kill -s "$1" -- "-$pid"
    for second in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$pid" && sleep 1; done
  fi
  rm -rf "$2"`;

export function createHome(name: string, { user, killSignal = "SIGKILL", env }: HomeOptions = {}): Home {
  const folder = mkdtempSync(join(tmpdir(), `wirepact-${name}-`));
  const logPath = join(folder, "server.log");
  const account = user !== undefined && process.getuid?.() === 0 ? accountOf(user) : undefined;
  if (account) chownSync(folder, account.uid, account.gid);
  const options = { cwd: folder, env: { ...process.env, ...env }, ...account };
  const watchdog = spawn("sh", ["-c", watchdogScript, "watchdog", killSignal.slice(3), folder], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const removed = once(watchdog, "exit");
  let running: { pid: number; exited: Promise<void> } | undefined;

  async function end(signal = killSignal): Promise<void> {
    if (!running) return;
    // The server leads its own process group, which reaches whatever a wrapper script has started.
    process.kill(-running.pid, signal);
    await running.exited;
  }

  return {
    folder,
    end,
    signal: (signal) => void (running && process.kill(-running.pid, signal)),
    async run(binary, args) {
      return (await promisify(execFile)(binary, args, { ...options, timeout: readyTimeoutMs })).stdout;
    },
    async start(binary, args, isReady) {
      const log = openSync(logPath, "w");
      const child = spawn(binary, args, { ...options, detached: true, stdio: ["ignore", log, log] });
      closeSync(log);
      await once(child, "spawn");
      watchdog.stdin.write(`${child.pid}\n`);
      const exited = once(child, "exit").then(() => {
        running = undefined;
        watchdog.stdin.write("\n");
      });
      running = { pid: child.pid as number, exited };

      const deadline = Date.now() + readyTimeoutMs;
      while (running && Date.now() < deadline) {
        if (await isReady(readFileSync(logPath, "utf8"))) return;
        await sleep(20);
      }
      const problem = running ? `was not ready within ${readyTimeoutMs} ms` : "exited before it was ready";
      await end();
      throw new Error(`${name} ${problem}. Its log:\n${readFileSync(logPath, "utf8").slice(-4000)}`);
    },
    async remove() {
      await end();
      watchdog.stdin.end();
      await removed;
    },
  };
}

/** A server from the project's cache has no account of its own, and runs as nobody. */
function accountOf(user: string): { uid: number; gid: number } {
  const known = spawnSync("id", [user]).status === 0 ? user : "nobody";
  const id = (flag: string): number => Number.parseInt(spawnSync("id", [flag, known]).stdout.toString(), 10);
  return { uid: id("-u"), gid: id("-g") };
}
