import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

/** Release 0.1.0. */
const commit = "a51e4bd";
const root = fileURLToPath(new URL("../..", import.meta.url));
const entryPoints = [
  "index",
  "durable/index",
  "durable/sqlite/index",
  "durable/postgres/index",
  "mesh/index",
  "fetch/index",
  "transports/rest/index",
  "transports/kafka/index",
  "transports/rabbitmq/index",
  "transports/zeromq/index",
];

/** The path of the released library as one module, which is built from git's history on first use. */
export function releasedLibrary() {
  const cache = join(root, ".cache");
  const library = join(cache, `released-${commit}-${entryPoints.length}.mjs`);
  if (existsSync(library)) return library;
  if (spawnSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: root }).status !== 0) {
    throw new Error(
      `The upgrade tests build the released commit, ${commit}, and git cannot find it here. ` +
        "Run them in a full clone, or in a shallow one run: git fetch --unshallow",
    );
  }
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, "released-"));
  try {
    execFileSync("git", ["archive", "--output", join(folder, "src.tar"), commit, "src"], { cwd: root });
    execFileSync("tar", ["-xf", "src.tar"], { cwd: folder });
    const contents = entryPoints.map((name) => `export * from "./src/${name}.ts";`).join("\n");
    const outfile = join(folder, "library.mjs");
    const output = { bundle: true, packages: "external", platform: "node", format: "esm", outfile };
    buildSync({ stdin: { contents, resolveDir: folder }, tsconfigRaw: {}, ...output });
    // Test files build side by side, and none may load half a file.
    renameSync(outfile, library);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  return library;
}
