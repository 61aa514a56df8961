import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { scratch } from "../support/scratch.ts";
import { runModule } from "./fixtures.ts";

test("with no driver installed, wirepact loads, and sqlite() says what to install", async () => {
  const file = scratch();
  cpSync("src", file("src"), { recursive: true });
  writeFileSync(file("package.json"), '{ "type": "module" }');
  cpSync("node_modules/croner", file("node_modules/croner"), { recursive: true });
  const { stdout } = await runModule(
    `const load = (path) => import(process.argv[1] + path);
    const [{ createApp }, { sqlite }] = await Promise.all([load("/index.ts"), load("/durable/stores/sqlite/index.ts"), load("/durable/index.ts")]);
    await createApp({ name: "shop" }).start();
    try { sqlite(":memory:"); } catch ({ code, message }) { console.log(code, message); }`,
    pathToFileURL(file("src")).href,
  );
  expect(stdout).toMatch(/^missing_driver sqlite\(\) needs .* Run: npm install better-sqlite3/);
});

test("the linter refuses imports that point down the layers or to a sibling adapter, and no others", () => {
  const refused = {
    "contract/down.ts": "../codec/json.ts",
    "contract/node.ts": "node:fs",
    "flow/down.ts": "../runtime/app.ts",
    "runtime/down.ts": "../durable/store.ts",
    "runtime/index-file.ts": "../index.ts",
    "durable/down.ts": "../mesh/mesh.ts",
    "durable/adapter.ts": "./stores/sqlite/store.ts",
    "durable/link.ts": "./delivery/broker/index.ts",
    "durable/stores/postgres/sibling.ts": "../sqlite/store.ts",
    "transports/kafka/sibling.ts": "../rabbitmq/link.ts",
    "mesh/consul/sibling.ts": "../sql/local.ts",
  };
  const allowed = {
    "runtime/up.ts": "../flow/ids.ts",
    "durable/durable.ts": "./delivery/broker/index.ts",
    "durable/stores/sqlite/up.ts": "../../ports/store.ts",
    "durable/stores/sqlite/own.ts": "./inbox.ts",
  };
  const file = scratch();
  const { vcs: _vcs, $schema: _schema, ...config } = JSON.parse(readFileSync("biome.json", "utf8"));
  writeFileSync(file("biome.json"), JSON.stringify(config));
  for (const [path, target] of Object.entries({ ...refused, ...allowed })) {
    mkdirSync(dirname(file(`src/${path}`)), { recursive: true });
    writeFileSync(file(`src/${path}`), `import { thing } from "${target}";\n\nexport const used = thing;\n`);
  }
  const { stdout } = spawnSync(resolve("node_modules/.bin/biome"), ["lint", "--reporter=github", "src"], {
    cwd: file(),
    encoding: "utf8",
  });
  const flagged = [
    ...stdout.matchAll(/^::error title=\S*no(?:RestrictedImports|NodejsModules),file=\S*?src\/([^,]+)/gm),
  ];
  expect(flagged.map(([, path]) => path).sort()).toEqual(Object.keys(refused).sort());
});
