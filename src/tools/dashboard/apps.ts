import { hasCode, quote, WirepactError } from "../../contract/errors.ts";
import type { StoredApp } from "../system/database.ts";
import type { Watch } from "./watch.ts";

/** The apps of all the watched databases, by the keys that the page knows them by. */
export class Apps {
  readonly #watches: readonly Watch[];

  constructor(watches: readonly Watch[]) {
    this.#watches = watches;
  }

  watchOf(appKey: string): Watch {
    const watch = this.#watches.find((each) => each.has(appKey));
    if (watch === undefined) throw noSuchApp(appKey);
    return watch;
  }

  visit<Result>(appKey: string, work: (member: StoredApp) => Promise<Result>): Promise<Result> {
    const watch = this.watchOf(appKey);
    return watch.database.visit((members) => {
      const member = members.find((each) => watch.keyOf(each) === appKey);
      if (member === undefined) throw noSuchApp(appKey);
      return work(member);
    });
  }

  /** Visits one app, or with no key all. A database that fails hides only its own, and this resolves to the failures. */
  async visitEach(only: string, work: (member: StoredApp, appKey: string) => Promise<void>): Promise<string[]> {
    const failures: string[] = [];
    for (const watch of only === "" ? this.#watches : [this.watchOf(only)]) {
      if (watch.failure !== undefined) {
        failures.push(watch.failure);
        continue;
      }
      await watch.database
        .visit(async (members) => {
          for (const member of members) {
            if (only === "" || watch.keyOf(member) === only) await work(member, watch.keyOf(member));
          }
        })
        .catch((error: unknown) => {
          if (hasCode(error, "invalid_argument") || hasCode(error, "too_large")) throw error;
          failures.push(watch.failureOf(error));
        });
    }
    return failures;
  }
}

function noSuchApp(appKey: string): WirepactError {
  return new WirepactError("not_found", `This dashboard has no app ${quote(appKey)}. Choose another, or all apps.`);
}
