import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { bundle } from "./bundle.mjs";
import { mirrorAsCommonJs } from "./commonjs.mjs";

const page = "tools/dashboard/page";

function compile(...options) {
  const tsc = ["node_modules/typescript/bin/tsc", ...options];
  const { status } = spawnSync(process.execPath, tsc, { stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/** Turns the page's files into one module, so that the command reads none at run time. */
function embedPage() {
  cpSync(`src/${page}`, `dist/${page}`, { recursive: true, filter: (path) => !/\.(ts|json)$/.test(path) });
  const own = readdirSync(`dist/${page}`).map((name) => `dashboard/page/${name}`);
  const paths = [...own, "system/words.js", "system/reading.js"].filter((path) => !path.endsWith(".ts"));
  const files = Object.fromEntries(paths.map((path) => [path, readFileSync(`dist/tools/${path}`, "utf8")]));
  for (const path of paths) rmSync(`dist/tools/${path}`);
  writeFileSync(`dist/${page}.js`, `export default ${JSON.stringify(files, null, 2)};\n`);
}

rmSync("dist", { recursive: true, force: true });
// The dashboard's page is checked against a browser's types, and everything else against Node's.
compile("-p", `src/${page}`, "--noEmit", "false");
compile("-p", "tsconfig.build.json");
embedPage();
bundle("dist");
mirrorAsCommonJs("dist");
// npm does this when it installs, but a linked clone is rebuilt afterwards.
chmodSync("dist/tools/cli/main.js", 0o755);
