/* A store keeps an error's message and its causes as one text, so a filter on the reason sees both. */

const mark = "\n↳ caused by: ";

export interface Why {
  readonly reason: string;
  /** The messages of the error's `cause` and of that one's causes, a line each. */
  readonly cause?: string | undefined;
}

export function joinReason({ reason, cause }: Why): string {
  return cause === undefined ? reason : reason + mark + cause;
}

export function splitReason(stored: string): Why {
  const at = stored.indexOf(mark);
  return at < 0 ? { reason: stored } : { reason: stored.slice(0, at), cause: stored.slice(at + mark.length) };
}
