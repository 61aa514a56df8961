import { PrismaPg } from "@prisma/adapter-pg";
import { postgres, prismaAdapter } from "wirepact/postgres";
import { PrismaClient } from "../../../test/postgres/orm-prisma/generated/client.ts";
import type { Library, Sharing } from "./library.ts";

export function open(url: string, sharing: Sharing): Library<Pick<PrismaClient, "$queryRawUnsafe">> {
  const db = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
  return {
    store: postgres(url, { ...sharing, adapter: prismaAdapter(db) }),
    query: (tx, sql, values) => tx.$queryRawUnsafe(sql, ...values),
    close: () => db.$disconnect(),
  };
}
