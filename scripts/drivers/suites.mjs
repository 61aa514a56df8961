import semver from "semver";

const libraries = ["test/postgres/libraries/", "test/postgres/orm.test.ts"];

/**
 * For each peer dependency:
 * - `files`, and `titles(version)` if it is there, choose its tests.
 * - `servers` are the programs that those need, by their names in test/servers/programs.ts.
 * - `installs` gives, for each folder, the packages that take its version. Default: itself, at the root.
 */
export const suites = {
  "@grpc/grpc-js": {
    files: ["test/grpc/", "test/limits/listeners.test.ts", "test/services/batching.test.ts"],
    servers: ["python-grpc"],
  },
  "@grpc/reflection": { files: ["test/grpc/typed-python.test.ts"], servers: ["python-grpc"] },
  "@opentelemetry/api": { files: ["test/tools/telemetry.test.ts"], servers: [] },
  "@platformatic/kafka": { files: ["test/kafka/", "test/broker/kafka.test.ts"], servers: ["kafka", "kcat"] },
  "@prisma/client": {
    files: libraries,
    // Prisma has had savepoints since 7.5.
    titles: (version) => (semver.gte(version, "7.5.0") ? "Prisma" : "Prisma(?! a savepoint's)"),
    servers: ["postgres"],
    installs: { ".": ["@prisma/adapter-pg"], "test/postgres/orm-prisma": ["@prisma/client", "prisma"] },
  },
  amqplib: { files: ["test/rabbitmq/", "test/broker/rabbitmq.test.ts"], servers: ["rabbitmq", "python-pika"] },
  "better-sqlite3": { files: ["test/durable/sqlite"], servers: [] },
  "drizzle-orm": { files: libraries, titles: () => "Drizzle", servers: ["postgres"] },
  knex: { files: libraries, titles: () => "Knex", servers: ["postgres"] },
  kysely: { files: libraries, titles: () => "Kysely", servers: ["postgres"] },
  pg: { files: ["test/postgres/", "test/mesh/postgres-registry.test.ts"], servers: ["postgres", "pgbouncer"] },
  zeromq: { files: ["test/zeromq/"], servers: ["python-zmq"] },
};
