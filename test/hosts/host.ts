import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { install, manifest, pack } from "../package/project.ts";
import { copyPrograms } from "./programs.ts";

/** A package in the range that the checkout develops with. */
export const usual = (name) => `${name}@${manifest.devDependencies[name]}`;

/** A project outside the checkout, with the packed package, the programs, and a host's own packages. */
export function hostProject(...specs) {
  const folder = mkdtempSync(join(tmpdir(), "wirepact-host-"));
  const project = join(folder, "project");
  beforeAll(async () => {
    await install(project, await pack(folder), usual("zod"), ...specs);
    copyPrograms(project);
  });
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return { project, bin: (name) => join(project, "node_modules/.bin", name) };
}
