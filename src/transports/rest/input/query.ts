import { quote, WirepactError } from "../../../contract/errors.ts";
import { decoded } from "../../../http/mounting/spelling.ts";

/** What a URL gives for one name: its texts in order, or the parameters nested in it. */
export class Parameter {
  readonly texts: string[] = [];
  readonly members = new Map<string, Parameter>();
  /** It was written as `name[]`. */
  isList = false;

  member(name: string): Parameter {
    const member = this.members.get(name) ?? new Parameter();
    this.members.set(name, member);
    return member;
  }
}

const maxQueryValues = 1000;
const maxSteps = 16;

/**
 * Reads `a=1&b[c]=2&d[]=3`. A key that is a field's own name, brackets and all, is taken whole. URLSearchParams is not
 * used, since it silently replaces what it cannot decode.
 */
export function readQuery(query: string, isField: (name: string) => boolean): Parameter {
  const root = new Parameter();
  const pairs = query.split("&").filter((pair) => pair !== "");
  if (pairs.length > maxQueryValues) {
    throw new WirepactError("too_large", `The query has more than ${maxQueryValues} values. Send them in a body.`);
  }
  for (const pair of pairs) {
    const [sent = "", ...value] = pair.replaceAll("+", " ").split("=");
    const key = decodeParameter(sent, sent);
    const isWhole = isField(key);
    const isList = !isWhole && key.endsWith("[]");
    const steps = isWhole ? [key] : stepsOf(isList ? key.slice(0, -2) : key);
    const parameter = steps.reduce((outer, step) => outer.member(step), root);
    parameter.isList ||= isList;
    parameter.texts.push(decodeParameter(key, value.join("=")));
  }
  return root;
}

function stepsOf(key: string): string[] {
  if (!/^[^[\]]+(\[[^[\]]+\])*$/.test(key)) {
    const remedy = "Write it as name, name[], name[field] or name[0][field].";
    throw new WirepactError("malformed", `The query's key ${quote(key)} cannot be read. ${remedy}`);
  }
  const steps = key.replaceAll("]", "").split("[");
  if (steps.includes("__proto__")) throw new WirepactError("malformed", 'The query has a "__proto__" key.');
  if (steps.length <= maxSteps) return steps;
  throw new WirepactError("too_large", `The query nests more than ${maxSteps} deep. Send it in a body.`);
}

export function decodeParameter(name: string, text: string): string {
  const value = decoded(text);
  if (value !== undefined) return value;
  throw new WirepactError(
    "malformed",
    `The parameter ${quote(name)} is not percent-encoded UTF-8. Write "%" as "%25".`,
  );
}
