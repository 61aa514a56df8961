import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { bundle } from "../scripts/bundle.mjs";
import type { StoreKind } from "./topology.ts";

const root = fileURLToPath(new URL("..", import.meta.url));
const prisma = join(root, "test/postgres/orm-prisma");

/** Builds the package into the run's folder, where no later build can change it, and resolves to the replica's program. */
export async function buildReplica(folder: string, store: StoreKind): Promise<string> {
  bundle(join(folder, "dist"), root);
  cpSync(join(root, "package.json"), join(folder, "package.json"));
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"));
  const outdir = join(folder, "replica");
  if (store === "postgres") providePrisma(outdir);
  await build({
    entryPoints: [join(root, "chaos/replica/main.ts")],
    outdir,
    splitting: true,
    bundle: true,
    packages: "external",
    external: store === "postgres" ? [] : ["*/generated/client.ts"],
    // Without the project's paths, "wirepact" is the package in the folder.
    tsconfigRaw: {},
    platform: "node",
    format: "esm",
    target: "node20",
  });
  return join(outdir, "main.js");
}

/** Prisma is installed apart from the other packages, and its client is generated. */
function providePrisma(outdir: string): void {
  if (!existsSync(join(prisma, "generated/client.ts"))) execFileSync(process.execPath, [join(prisma, "generate.mjs")]);
  const scope = join(outdir, "node_modules/@prisma");
  mkdirSync(scope, { recursive: true });
  symlinkSync(join(prisma, "node_modules/@prisma/client"), join(scope, "client"));
}
