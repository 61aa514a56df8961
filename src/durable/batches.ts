/** Repeats a bounded piece of work until it finds nothing to do. Resolves to the sum of its counts. */
export async function inBatches(batch: () => Promise<number>): Promise<number> {
  let total = 0;
  for (let count = await batch(); count > 0; count = await batch()) total += count;
  return total;
}
