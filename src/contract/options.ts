import { type ErrorCode, quote, WirepactError } from "./errors.ts";
import { nearestName } from "./nearest-name.ts";

type NamesOf<Options> = Options extends unknown ? keyof Options & string : never;
type MemberOf<Options, Name> = Options extends unknown ? Options[Name & keyof Options] : never;

/**
 * Every member of an options type, so that a list which lacks one does not compile. Each has `true`, or the list of its
 * own members if those are to be checked too. A switch has "boolean", since text such as "false" would turn it on.
 */
export type KnownOptions<Options> = {
  readonly [Name in NamesOf<Options>]: [MemberOf<Options, Name>] extends [boolean | undefined]
    ? "boolean"
    : true | KnownOptions<Extract<MemberOf<Options, Name>, object>>;
};

interface Known {
  readonly [name: string]: true | "boolean" | Known;
}

/** Throws if `given` has an option that is not known, and names the nearest that is. `subject` is such as "kafka()". */
export function checkOptions<Options extends object>(
  subject: string,
  given: Options | undefined,
  known: NoInfer<KnownOptions<Options>>,
  code: ErrorCode = "invalid_config",
): void {
  const fault = faultIn(given, known as Known, "");
  if (fault !== undefined) throw new WirepactError(code, `${subject} ${fault}`);
}

/** It runs for each call and publish that has options, so it allocates nothing until it finds a fault. */
function faultIn(given: unknown, known: Known, path: string): string | undefined {
  if (given === undefined || given === null) return undefined;
  if (typeof given !== "object" || Array.isArray(given)) {
    // The value is not shown, since it may be a URL with a password.
    const what = path === "" ? "The options" : path.slice(0, -1);
    return `was given a wrong value. ${what} must be an object, with any of: ${listOf(known, path)}.`;
  }
  for (const name in given) {
    const inner = Object.hasOwn(known, name) ? known[name] : undefined;
    if (inner === true) continue;
    if (inner === undefined) {
      if (Object.hasOwn(given, name)) return `has no option ${quote(path + name)}. ${remedyFor(name, known, path)}`;
      continue;
    }
    const value: unknown = Reflect.get(given, name);
    if (inner === "boolean") {
      if (value === undefined || typeof value === "boolean") continue;
      return `was given a wrong value. ${path}${name} must be true or false.`;
    }
    const fault = value === false ? undefined : faultIn(value, inner, `${path}${name}.`);
    if (fault !== undefined) return fault;
  }
  return undefined;
}

function remedyFor(name: string, known: Known, path: string): string {
  const names = Object.keys(known);
  const nested = Object.entries(known).flatMap(([outer, inner]) =>
    typeof inner === "object" ? Object.keys(inner).map((key) => `${outer}.${key}`) : [],
  );
  const nearest = nearestName(name, [...names, ...nested]);
  if (nearest !== undefined) return `Did you mean "${path}${nearest}"?`;
  return `Remove it, or use one of: ${listOf(known, path)}.`;
}

function listOf(known: Known, path: string): string {
  return path + Object.keys(known).join(`, ${path}`);
}
