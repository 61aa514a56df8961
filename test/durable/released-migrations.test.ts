import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import * as postgres from "../../src/durable/stores/postgres/tables/migrations.ts";
import * as sqlite from "../../src/durable/stores/sqlite/tables/migrations.ts";

test.each([
  ["SQLite", 1, sqlite, "71ad7e179705c9edc60dd1c52312c2afb76b1d3bcad5fdcbb1c2cc16b3e8d9b6"],
  ["PostgreSQL", 1, postgres, "d13f55cffa22820cd49c3ddf207ad139a841d366184e4a42469f25758ac4140f"],
])("the text of %s's released migration %i has not changed", (_, version, { migrations }, digest) => {
  expect(
    createHash("sha256")
      .update(migrations[version - 1])
      .digest("hex"),
  ).toBe(digest);
});
