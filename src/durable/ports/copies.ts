import type { Lane } from "./rows.ts";

/*
 * A subscription with no group has a private lane, named after its instance, which ends when that instance is gone.
 * Each such event also has a standing lane in the group `copiesGroup`, which is never given a row. It keeps the app
 * subscribed between one process and the next, so that a message which finds no process is let go and is not unrouted.
 *
 * Neither kind takes unrouted messages. A private lane's row that is buried is counted as a `failed-copy` drop, and
 * makes no dead letter and no fault. Only its own process buries one, so what expires for a dead process is not counted.
 */

/** No group of a user's has a colon. */
export const copiesGroup = "wirepact:copies";

export function privateGroup(owner: string, index: number): string {
  return `${copiesGroup}.${owner}.${index}`;
}

/** Whether it is the standing group or a private one. */
export function isCopies(group: string | undefined): boolean {
  return group?.startsWith(copiesGroup) === true;
}

/** `Copies.clear` deletes about this many rows in one transaction. */
export const clearBatch = 5000;

export interface Copies {
  /**
   * Records private lanes, which their instance has joined with, and their events' standing lanes. If an event had no
   * private lane with an instance, its subscription gets a new revision and `copiesSince`. Otherwise it is unchanged.
   */
  record(lanes: readonly Lane[]): Promise<void>;
  /**
   * Ends the private lanes whose instance has left or been reaped, and deletes a batch of their rows, and the lanes that
   * are then empty. Retires a standing lane whose last private one ended more than `lapseMs` ago. Resolves to whether
   * there may be more.
   */
  clear(lapseMs: number): Promise<boolean>;
}
