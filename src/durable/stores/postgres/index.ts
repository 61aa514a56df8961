export type { Adapter, OpenTransaction, Statement } from "./adapters/adapter.ts";
export { type DrizzleLike, drizzleAdapter } from "./adapters/drizzle.ts";
export { type KnexLike, knexAdapter } from "./adapters/knex.ts";
export { type KyselyLike, kyselyAdapter } from "./adapters/kysely.ts";
export { type PrismaLike, prismaAdapter } from "./adapters/prisma.ts";
export { type PostgresOptions, type PostgresStore, postgres } from "./store.ts";
export { migrationSql } from "./tables/migrations.ts";
