import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { transformSync } from "esbuild";

/**
 * Mirrors the built library in `dist/cjs`, file for file, for loaders that cannot require an ES module, such as Jest's.
 * Node and bundlers take the ES modules even for `require`, so a process has one copy.
 */
export function mirrorAsCommonJs(dist) {
  const options = { format: "cjs", platform: "node", target: "node20.19", supported: { "dynamic-import": false } };
  for (const path of readdirSync(dist, { recursive: true })) {
    if (!/\.(c?js|d\.ts)$/.test(path) || /^tools\b/.test(path)) continue;
    const [from, to] = [join(dist, path), join(dist, "cjs", path)];
    mkdirSync(dirname(to), { recursive: true });
    if (path.endsWith(".js")) writeFileSync(to, transformSync(readFileSync(from, "utf8"), options).code);
    else cpSync(from, to);
  }
  writeFileSync(join(dist, "cjs/package.json"), '{ "type": "commonjs", "sideEffects": false }\n');
}
