import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { type PostgresServer, startPostgres } from "../servers/postgres.ts";
import { query } from "../support/databases.ts";
import { blocksOf, projectOf } from "./manual.ts";

// Runs two guides after the changes that "On PostgreSQL", in the guide to jobs, asks for.

const paths = [];
const provider = createServer((request, response) => {
  paths.push(request.url);
  response.end();
});
let server: PostgresServer;
beforeAll(async () => {
  await once(provider.listen(0, "127.0.0.1"), "listening");
  for (const name of ["MAIL_URL", "BANK_URL"]) vi.stubEnv(name, `http://127.0.0.1:${provider.address().port}`);
  server = await startPostgres({ settings: { fsync: false } });
});
afterAll(() => {
  vi.unstubAllEnvs();
  provider.close();
  return server?.stop();
});

async function ported(page) {
  const [block] = blocksOf(page);
  const code = block.code
    .replace('{ sqlite } from "wirepact/sqlite"', '{ postgres } from "wirepact/postgres"')
    .replace(/sqlite\(".*?"\)/, `postgres("${server.url}")`)
    .replace("store.db.exec", "await store.pool.query")
    .replace(
      /tx\.prepare\((".*")\)\.run\((.*?)\)(?=[;.])/g,
      (_, sql, value) => `(await tx.query(${sql.replace("?", "$1")}, [${value}]))`,
    )
    .replace(".changes", ".rowCount")
    .replace(/\w+\.publishIn/g, "await $&")
    .replace(/\((tx|\{ at \}, \{ tx \})\) =>/g, "async $&")
    .replace(/^process\.once.*/m, "");
  const program = await import(join(projectOf([{ ...block, code }]), block.path));
  onTestFinished(() => program.app.stop());
  return program;
}

test("jobs: a user is saved only with a job", async () => {
  const site = await ported("docs/guides/jobs.md");
  await site.signUp("ada@example.com");
  await expect(site.signUp("not an address")).rejects.toMatchObject({ code: "invalid_data" });
  await site.bus.flush();
  expect(paths.splice(0)).toEqual(["/"]);
  expect(await query(server.url, "SELECT email FROM users")).toEqual([{ email: "ada@example.com" }]);
});

test("checkout: the last item is sold once, and a cancel puts it back", async () => {
  const { placed, checkout } = await ported("docs/guides/checkout.md");
  const runOf = (id) => expect.poll(() => checkout.get(id));
  await query(server.url, "INSERT INTO stock VALUES ('teapot', 1)");
  await placed.publish({ id: "first", sku: "teapot", cents: 1200 });
  await runOf("first").toMatchObject({ state: "waiting" });
  await placed.publish({ id: "second", sku: "teapot", cents: 1200 });
  await runOf("second").toMatchObject({ result: "sold out" });
  await checkout.cancel("first");
  await runOf("first").toMatchObject({ state: "done", result: "undone" });
  expect(paths.splice(0)).toEqual(["/charges", "/refunds"]);
  expect(await query(server.url, "SELECT count FROM stock")).toEqual([{ count: 1 }]);
});
