import { PrismaPg } from "@prisma/adapter-pg";
import pg from "pg";
import { postgres, prismaAdapter } from "wirepact/postgres";
import { PrismaClient } from "../../../test/postgres/orm-prisma/generated/client.ts";
import type { Library, Sharing } from "./library.ts";

export function open(url: string, sharing: Sharing): Library<Pick<PrismaClient, "$queryRawUnsafe">> {
  const pool = new pg.Pool({ connectionString: url });
  const db = new PrismaClient({ adapter: new PrismaPg(pool) });
  return {
    store: postgres(pool, { ...sharing, adapter: prismaAdapter(db) }),
    query: (tx, sql, values) => tx.$queryRawUnsafe(sql, ...values),
    close: () => db.$disconnect().then(() => pool.end()),
  };
}
