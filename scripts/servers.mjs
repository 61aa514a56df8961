// Makes sure that the named programs, or all that the tests use, are installed. test/servers/programs.ts lists them.
import { spawnSync } from "node:child_process";
import { existsSync, renameSync } from "node:fs";
import { delimiter, dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { tsImport } from "tsx/esm/api";

const { programs } = await tsImport("../test/servers/programs.ts", import.meta.url);
const { cacheOf, findBinary, which } = await tsImport("../test/servers/binary.ts", import.meta.url);
const { isEmulated } = await tsImport("../test/servers/consul.ts", import.meta.url);
const { kafkaJars } = await tsImport("../test/servers/kafka.ts", import.meta.url);

/** In order of preference. Each is named after the field of a program that lists its packages. */
const installers = {
  apt: {
    isUsable: () => process.getuid?.() === 0 && which("apt-get"),
    commands: (packages) => [
      ["apt-get", "update"],
      ["apt-get", "install", "-y", "--no-install-recommends", ...packages],
    ],
    advice: (packages) => `Debian or Ubuntu: sudo apt-get install ${packages.join(" ")}`,
  },
  conda: {
    isUsable: () => which("micromamba"),
    commands: (packages, name) => [
      ["micromamba", "create", "-y", "-p", cacheOf(name), "--override-channels", "-c", "conda-forge", ...packages],
    ],
    advice: () => "Without root: install micromamba and run this again, which installs into .cache/",
  },
  brew: {
    isUsable: () => false,
    advice: (packages) => `macOS: brew install ${packages.join(" ")}`,
  },
};

function succeeds([command, ...args]) {
  // Output goes to stderr, so that the output of a command that runs this first can be piped.
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  return spawnSync(command, args, { env, stdio: ["ignore", 2, 2] }).status === 0;
}

function ensure(name) {
  if (findBinary(name)) return;
  const program = programs[name];
  const offers = Object.entries(installers).filter(([source]) => program[source]);
  for (const [source, installer] of offers) {
    if (!installer.isUsable()) continue;
    console.error(`Installing ${name} with ${source}.`);
    if (installer.commands(program[source], name).every(succeeds) && findBinary(name)) return;
  }
  const remedies = [
    ...offers.map(([source, installer]) => installer.advice(program[source])),
    `Already installed: set ${program.variable} to the path of ${program.binary}`,
  ];
  throw new Error([`${name} is not installed.`, ...remedies].join("\n  "));
}

function fetchKafka() {
  ensure("maven");
  console.error("Fetching Apache Kafka from Maven Central.");
  process.env.PATH += delimiter + dirname(findBinary("kafka"));
  const pom = fileURLToPath(new URL("../test/servers/kafka-pom.xml", import.meta.url));
  const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies";
  // The folder gets its name only when it is whole.
  const partial = `${kafkaJars}.partial`;
  if (!succeeds([findBinary("maven"), "-B", "-q", "-f", pom, goal, `-DoutputDirectory=${partial}`]))
    throw new Error("Maven could not fetch Apache Kafka. Its output is above.");
  renameSync(partial, kafkaJars);
}

// qemu comes with Consul and Maven with Kafka, on the machines that need them.
const everyServer = Object.keys(programs).filter(
  (name) => name !== "qemu" && name !== "maven" && !programs[name].isForBenchmarks,
);
const names = process.argv.length > 2 ? process.argv.slice(2) : everyServer;
const unknown = names.find((name) => !Object.hasOwn(programs, name));
if (unknown !== undefined) {
  console.error(`There is no server named "${unknown}".`);
  console.error(`Usage: node scripts/servers.mjs [NAME...]\nNames: ${Object.keys(programs).join(", ")}`);
  process.exit(2);
}
for (const name of names) {
  try {
    ensure(name);
    if (name === "consul" && isEmulated()) ensure("qemu");
    if (name === "kafka" && !existsSync(kafkaJars)) fetchKafka();
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
