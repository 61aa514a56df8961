import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { binaryOf } from "../../test/servers/binary.ts";
import { kafkaJars } from "../../test/servers/kafka.ts";
import type { ProgramName } from "../../test/servers/programs.ts";

/** A server's name, and text in which the first number is its version. */
const servers: Partial<Record<ProgramName, () => [string, string]>> = {
  postgres: () => ["PostgreSQL", execFileSync(binaryOf("postgres"), ["--version"], { encoding: "utf8" })],
  redis: () => ["Redis", execFileSync(binaryOf("redis"), ["--version"], { encoding: "utf8" })],
  rabbitmq: () => ["RabbitMQ", partOfName(rabbitmqPlugins(), /^rabbit-(.+)/)],
  kafka: () => ["Kafka", partOfName(kafkaJars, /^kafka_[\d.]+-(.+)/)],
};
const known = new Map<ProgramName, string>();

/** The commit that is measured, with a `+` if its code has been changed. It is read once, as the run starts. */
export const commit = commitOf(new URL("../..", import.meta.url));

function commitOf(cwd: URL): string {
  const git = (...args: string[]): string => spawnSync("git", args, { cwd, encoding: "utf8" }).stdout?.trim() ?? "";
  const hash = git("rev-parse", "--short", "HEAD");
  return hash ? `${hash}${git("status", "--porcelain", "src", "bench") ? "+" : ""}` : "unknown";
}

/** The versions of Wirepact, Node, the SQLite driver and these servers. */
export function versionsOf(names: readonly ProgramName[]): string[] {
  return [
    `Wirepact ${packageVersion("../..")}`,
    `Node ${process.versions.node}`,
    `better-sqlite3 ${packageVersion("../../node_modules/better-sqlite3")}`,
    ...names.map(serverVersion),
  ];
}

function serverVersion(name: ProgramName): string {
  if (!known.has(name)) {
    const [title, text] = servers[name]?.() ?? [name, ""];
    known.set(name, `${title} ${/\d+(\.\d+)+/.exec(text)?.[0] ?? "of an unknown version"}`);
  }
  return known.get(name) as string;
}

function packageVersion(folder: string): string {
  return JSON.parse(readFileSync(new URL(`${folder}/package.json`, import.meta.url), "utf8")).version;
}

/** Debian's command is a wrapper, beside a link to the real script. */
function rabbitmqPlugins(): string {
  return join(realpathSync(join(dirname(binaryOf("rabbitmq")), "rabbitmq-server")), "../../plugins");
}

function partOfName(folder: string, pattern: RegExp): string {
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((file) => pattern.exec(file)?.[1] ?? [])[0] ?? "";
}
