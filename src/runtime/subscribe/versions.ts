import { parseArrived } from "../../codec/arrival.ts";
import { hasCode, messageOf, quote, WirepactError } from "../../contract/errors.ts";
import { Refusal } from "../../contract/refusals.ts";
import { parse } from "../../contract/schema.ts";
import { permanent, Verdict } from "../../contract/verdicts.ts";
import { maxVersion, type PreviousVersion, readVersion } from "../../contract/versions.ts";
import { andThen, type MaybePromise, recover } from "../../flow/maybe.ts";
import { headerNames } from "../../transports/port/message.ts";
import type { Subscribable } from "./types.ts";

/** A subscriber that knows the version ends the wait, so this is only a backstop. */
const waitMs = 60 * 60_000;

/** The earlier version that a message has. */
export interface Earlier extends PreviousVersion {
  readonly subject: string;
}

/**
 * Gives `undefined` for the current version, and throws for one that the event cannot read. Another replica may know
 * it, so only a malformed header fails for good. With `canWait`, a newer version spends no attempt.
 */
export function earlierOf(event: Subscribable, header: string | undefined, canWait: boolean): Earlier | undefined {
  const version = readVersion(header);
  if (version === event.version) return undefined;
  if (version === undefined) {
    const rule = `It must be a whole number from 1 to ${maxVersion}.`;
    throw permanent(new Refusal("malformed", `The header ${headerNames.version} is ${quote(header)}. ${rule}`));
  }
  const subject = `Version ${version} of event "${event.name}"`;
  const entry = event.previous.get(version);
  if (entry !== undefined) return { ...entry, subject };
  if (version < event.version) {
    const remedy =
      header === undefined
        ? `Add it, or if the data is of a later version, have its producer send the header ${headerNames.version}.`
        : "Add it, with its schema and an up.";
    throw new Refusal("invalid_data", `${subject} has no entry in previous. ${remedy}`);
  }
  const message = `${subject} is newer than this code, which has version ${event.version}. Deploy code that knows it.`;
  if (!canWait) throw new Refusal("unavailable", message);
  throw Object.assign(new Verdict(message, waitMs, undefined, true), { awaitsVersion: version });
}

/** Gives parsed data of an earlier version the current shape. A failure here is the subscriber's, not the sender's. */
export function upgrade({ schema }: Subscribable, { up, subject }: Earlier, old: unknown): MaybePromise<unknown> {
  const name = `The up for v${subject.slice(1)}`;
  const raised = recover(
    () => up(old),
    (cause) => {
      throw new WirepactError("internal", `${name} threw: ${messageOf(cause)}`, { cause });
    },
  );
  return andThen(raised, (result) =>
    recover(
      () => parseArrived(result, (whole) => parse(schema, whole, "It")),
      (cause) => {
        if (!hasCode(cause, "invalid_data")) throw cause;
        // The issues may quote the data, so they stay in the cause, where the log cuts them to their paths.
        const paths = (cause.issues ?? []).map(({ path }) => quote(path)).join(", ");
        const message = `${name} gave a value that does not match the current schema, at ${paths}.`;
        throw new WirepactError("internal", message, { cause });
      },
    ),
  );
}
