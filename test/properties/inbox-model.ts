/** One group's inbox as a list in order of arrival. It knows nothing of SQL. */
export class InboxModel {
  rows = [];
  dead = [];
  isPaused = false;
  readonly #seen = new Set();

  receive(message) {
    const identity = `${message.origin} ${message.event} ${message.id}`;
    if (!this.#seen.has(identity)) this.#append(message);
    this.#seen.add(identity);
  }

  /** The rows that a claim may take: due, unowned, and first of their key across all events. */
  claimable(event, suspects) {
    if (this.isPaused) return [];
    const isHead = (row) =>
      row.key === undefined || this.rows.find(({ key, origin }) => key === row.key && origin === row.origin) === row;
    const isFree = (row) => row.owner === undefined && !row.isLimited && !row.isDelayed && row.crashes > 1 === suspects;
    return this.rows.filter((row) => row.event === event && isFree(row) && isHead(row));
  }

  /** The untried rows that come straight after a head in its key's order, and are of its event. */
  followers(head) {
    const isBehind = (row) =>
      row !== head && row.key !== undefined && row.key === head.key && row.origin === head.origin;
    const behind = this.rows.filter(isBehind);
    const end = behind.findIndex((row) => row.event !== head.event || row.attempts + row.crashes > 0);
    return end < 0 ? behind : behind.slice(0, end);
  }

  settle(row, kind, deadId, isUnknown = false) {
    row.owner = undefined;
    row.isUnknown ||= isUnknown;
    if (kind === "retry" || kind === "delay")
      Object.assign(row, { attempts: row.attempts + 1, crashes: 0, lostBy: [], isDelayed: kind === "delay" });
    if (kind === "retry" || kind === "delay") row.awaitsVersion = undefined;
    if (kind === "handled" || kind === "dead") this.rows = this.rows.filter((other) => other !== row);
    if (kind === "dead") this.dead.push({ deadId, row });
  }

  /** It spends no attempt, and the row keeps its place in its key. */
  snooze(row, isDelayed, awaitsVersion) {
    Object.assign(row, { owner: undefined, crashes: 0, lostBy: [], isDelayed, awaitsVersion });
  }

  crash(owner) {
    for (const row of this.heldBy(owner))
      Object.assign(row, {
        owner: undefined,
        attempts: row.attempts + Number(row.crashes > 1),
        crashes: row.crashes + 1,
        lostBy: [...row.lostBy, owner],
        isUnknown: row.isUnknown || !row.isForTransact,
      });
  }

  pardon(owner) {
    for (const row of this.rows.filter(({ lostBy }) => lostBy.includes(owner)))
      Object.assign(row, {
        attempts: row.attempts - Number(row.crashes > 2),
        crashes: row.crashes - 1,
        lostBy: row.lostBy.filter((other) => other !== owner),
      });
  }

  retryNow({ event, key }) {
    const waiting = this.rows.filter((row) => row.isDelayed && row.awaitsVersion === undefined);
    const due = waiting.filter((row) => row.event === event && (key ?? row.key) === row.key);
    for (const row of due) row.isDelayed = false;
    return due.length;
  }

  /** The rows that wait for code of this version or a lower one. */
  awaiting(event, version) {
    return this.rows.filter((row) => row.event === event && row.isDelayed && row.awaitsVersion <= version);
  }

  recall(event, version) {
    const due = this.awaiting(event, version);
    for (const row of due) row.isDelayed = false;
    return due.length;
  }

  replay() {
    for (const { row } of this.dead.splice(0)) this.#append(row);
  }

  heldBy(owner) {
    return this.rows.filter((row) => row.owner === owner);
  }

  #append({ origin, event, id, key, priority }) {
    this.rows.push({
      origin,
      event,
      id,
      key,
      priority,
      attempts: 0,
      crashes: 0,
      lostBy: [],
      isUnknown: false,
      owner: undefined,
      isDelayed: false,
    });
  }
}
