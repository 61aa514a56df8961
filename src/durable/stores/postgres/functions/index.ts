import { createHash } from "node:crypto";
import { basics } from "./basics.ts";
import { bundles } from "./bundles.ts";
import { clock } from "./clock.ts";
import { deadLetters } from "./dead-letters.ts";
import { deliveries } from "./deliveries.ts";
import { holds } from "./holds.ts";
import { bundleSettling } from "./inbox/bundle-settling.ts";
import { claim } from "./inbox/claim.ts";
import { copies } from "./inbox/copies.ts";
import { inboxBundles } from "./inbox/inbox-bundles.ts";
import { ingress } from "./inbox/ingress.ts";
import { settle } from "./inbox/settle.ts";
import { instances } from "./instances.ts";
import { followers } from "./jobs/followers.ts";
import { groups } from "./jobs/groups.ts";
import { limits } from "./jobs/limits.ts";
import { runRecords } from "./jobs/run-records.ts";
import { runStarts } from "./jobs/run-starts.ts";
import { runs } from "./jobs/runs.ts";
import { schedules } from "./jobs/schedules.ts";
import { slots } from "./jobs/slots.ts";
import { versions } from "./jobs/versions.ts";
import { outbox } from "./outbox.ts";
import { routes } from "./routes.ts";
import { runReports } from "./run-reports.ts";
import { tallies } from "./tallies.ts";
import { unrouted } from "./unrouted.ts";

/*
 * Functions are installed beside the tables, with their version at the end of each name. So a change to them needs no
 * migration, and two releases with the same tables run side by side. The source uses the plain names.
 */

const source = [
  basics,
  clock,
  bundles,
  ingress,
  outbox,
  slots,
  settle,
  claim,
  followers,
  inboxBundles,
  bundleSettling,
  schedules,
  runs,
  runStarts,
  runRecords,
  runReports,
  deliveries,
  instances,
  routes,
  groups,
  copies,
  unrouted,
  deadLetters,
  holds,
  versions,
  limits,
  tallies,
].join("");
const version = createHash("sha256").update(source).digest("hex").slice(0, 8);
const names = [...source.matchAll(/CREATE (?:FUNCTION|PROCEDURE) (\w+)/g)].map(([, name]) => name);
const calls = new RegExp(`\\b(${names.join("|")})(?=\\()`, "g");

/** The name that a function is installed under. */
export function installedName(name: string): string {
  return `${name}_${version}`;
}

/** Makes some SQL call this version's functions. */
export function withInstalledNames(sql: string): string {
  return sql.replace(calls, installedName);
}

export function functionsSql(): string {
  return withInstalledNames(source).replace(/CREATE (?=FUNCTION|PROCEDURE)/g, "CREATE OR REPLACE ");
}
