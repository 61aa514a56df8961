const waitMs = 5;

/** A queue that its callers share. Its timer, and so each flush, has the async context of whoever came first. */
export function batcher<Item>(flush: (items: Item[]) => Promise<unknown>): (item: Item) => Promise<unknown> {
  let batch: { readonly items: Item[]; readonly flushed: Promise<unknown> } | undefined;
  return (item) => {
    if (batch === undefined) {
      const items: Item[] = [];
      const flushed = new Promise((resolve) => setTimeout(resolve, waitMs)).then(() => {
        batch = undefined;
        return flush(items);
      });
      batch = { items, flushed };
    }
    batch.items.push(item);
    return batch.flushed;
  };
}
