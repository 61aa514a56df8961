/// <reference path="./drivers.d.ts" />
import { messageOf, WirepactError } from "../../contract/errors.ts";

/** What a `.cjs` file of this folder exports. */
export type RequireDriver = (fail: (name: string, error: unknown) => never) => unknown;

/** How runtimes and bundlers say that a package is absent. */
const absence = /(?:Cannot find (?:module|package)|Dynamic require of) ['"]([^'"]+)['"]/;

/** Loads an optional peer dependency. `spec` is what to install, when that is more than the name. */
export function loadDriver<T>(requireDriver: RequireDriver, neededBy: string, spec?: string): T {
  return requireDriver((name, cause) => {
    // A driver that is there and cannot load has its own error, which installing it again would not mend.
    if (absence.exec(messageOf(cause))?.[1] !== name) throw cause;
    const message = `${neededBy} needs the ${name} package. Run: npm install ${spec ?? name}`;
    throw new WirepactError("missing_driver", message, { cause });
  }) as T;
}
