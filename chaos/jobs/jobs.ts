import type { Note } from "../violations.ts";
import type { Cases, Circumstances, Evidence, Job } from "./job.ts";
import { limits } from "./limits.ts";
import { runs } from "./runs.ts";
import { slots } from "./slots.ts";
import { ticks } from "./ticks.ts";

const jobs: Readonly<Record<string, Job<unknown>>> = { ticks, slots, limits, runs };

export const jobTables: string = Object.values(jobs)
  .map(({ tables }) => tables)
  .join("\n");

/** One app's facts, by the name of their job. */
export interface JobHistory {
  readonly circumstances: Circumstances;
  readonly facts: Readonly<Record<string, unknown>>;
}

export async function readJobs(evidence: Evidence, circumstances: Circumstances): Promise<JobHistory> {
  const facts: Record<string, unknown> = {};
  for (const [name, job] of Object.entries(jobs)) facts[name] = await job.read(evidence);
  return { circumstances, facts };
}

export async function publishedIn(evidence: Evidence): Promise<string[]> {
  const names: string[] = [];
  for (const job of Object.values(jobs)) names.push(...(job.published?.(await job.read(evidence)) ?? []));
  return names;
}

export async function areJobsOver(evidence: Evidence, circumstances: Circumstances): Promise<boolean> {
  for (const job of Object.values(jobs)) if (!(await job.isOver(evidence, circumstances))) return false;
  return true;
}

export function checkJobs(histories: readonly JobHistory[], note: Note): Cases {
  const total: Cases = {};
  for (const { circumstances, facts } of histories) {
    for (const [name, job] of Object.entries(jobs)) {
      const cases = job.check(facts[name], circumstances, note);
      for (const [each, count] of Object.entries(cases)) total[each] = (total[each] ?? 0) + count;
    }
  }
  return total;
}
