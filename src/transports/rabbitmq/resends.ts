/** A message that itself breaks the connection, or meets a full queue, is sent again only this often. */
const maxResends = 5;
const firstPauseMs = 100;

/**
 * Decides, by routing key, whether the messages that a closed channel left unconfirmed go out on the next.
 *
 * A full queue and one that is between leaders refuse alike, but the second refuses only a channel that it has never
 * confirmed. Nothing on such a channel has passed the refused message, so sending it again keeps the order.
 */
export class Resends {
  /** How long to leave an election before the next channel is used. */
  pauseMs = 0;
  readonly #confirmedOnChannel = new Set<string>();
  /** How many channels have failed a key since its last confirm. */
  readonly #failures = new Map<string, number>();

  confirmed(key: string): void {
    this.#confirmedOnChannel.add(key);
    this.#failures.delete(key);
  }

  closed(unconfirmed: readonly { readonly key: string; readonly isRefused?: boolean }[]): void {
    const refused = new Set(unconfirmed.filter(({ isRefused }) => isRefused).map(({ key }) => key));
    this.pauseMs = 0;
    for (const key of new Set(unconfirmed.map(({ key }) => key))) {
      const isFull = refused.has(key) && this.#confirmedOnChannel.has(key);
      const before = isFull ? maxResends : (this.#failures.get(key) ?? 0);
      this.#failures.set(key, before + 1);
      if (refused.has(key) && this.allows(key)) this.pauseMs = Math.max(this.pauseMs, firstPauseMs * 2 ** before);
    }
    this.#confirmedOnChannel.clear();
  }

  allows(key: string): boolean {
    return (this.#failures.get(key) ?? 0) <= maxResends;
  }
}
