import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { bundle } from "./bundle.mjs";
import { mirrorAsCommonJs } from "./commonjs.mjs";

const page = "tools/dashboard/page";

function compile() {
  const tsc = ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"];
  const { status } = spawnSync(process.execPath, tsc, { stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/** Turns the page's files into one module, so that the command reads none at run time. */
function embedPage() {
  const names = readdirSync(`src/${page}`, { recursive: true })
    .filter((name) => /\.(html|css|svg)$/.test(name))
    .map((name) => name.replaceAll("\\", "/"));
  const files = Object.fromEntries(names.map((name) => [name, readFileSync(`src/${page}/${name}`, "utf8")]));
  const script = { entryPoints: [`src/${page}/main.ts`], bundle: true, format: "esm", write: false };
  files["main.js"] = buildSync(script).outputFiles[0].text;
  writeFileSync(`dist/${page}.js`, `export default ${JSON.stringify(files, null, 2)};\n`);
}

rmSync("dist", { recursive: true, force: true });
compile();
embedPage();
bundle("dist");
mirrorAsCommonJs("dist");
// npm does this when it installs, but a linked clone is rebuilt afterwards.
chmodSync("dist/tools/cli/main.js", 0o755);
