/*
 * The inbox orders and times its rows by a steady clock, which does not step back when the store's own clock does. It
 * is that clock plus a skew. The store keeps the skew, and the latest steady time that a writer has seen. A reading
 * below that time shows a step back: the steady clock then resumes from there, and the next writer stores the new skew.
 *
 * It resumes a stride ahead, and that leap would end a rate's window early. So rates go by the rate clock, which is the
 * steady clock less all its leaps. That may lose time at a step back, and never gains any.
 *
 * Times that people see or give, such as a TTL's end or `availableAt`, stay on the store's own clock.
 */

/** A writer stores the time only if it is this far past the stored one. So no row was stamped later than their sum. */
export const clockStrideMs = 250;
