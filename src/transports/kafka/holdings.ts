import { WirepactError } from "../../contract/errors.ts";
import type { Partition } from "./partition.ts";

/** The partitions that one subscription holds. Its group changes them, its fetcher fills them, its handlers empty them. */
export class Holdings {
  /** It is replaced, never changed, so it can be walked across an await. */
  partitions: readonly Partition[] = [];
  /**
   * Until when the group is sure not to have given the partitions to another, by `performance.now()`. Past it,
   * nothing new starts.
   */
  heldUntil = Number.POSITIVE_INFINITY;
  /** Those that were lost stay here until their handlers have ended. */
  readonly #lost = new Set<Partition>();
  #isDraining = false;

  get isDraining(): boolean {
    return this.#isDraining;
  }

  has(index: number): boolean {
    return this.partitions.some((partition) => partition.index === index);
  }

  add(partition: Partition): void {
    if (this.#isDraining) partition.stop();
    this.partitions = [...this.partitions, partition];
  }

  remove(released: readonly Partition[]): void {
    this.partitions = this.partitions.filter((partition) => !released.includes(partition));
  }

  /** Others may be reading the partitions already, so their handlers are interrupted. */
  loseAll(): void {
    const reason = new WirepactError("cancelled", "Kafka has taken the message's partition from this process.");
    for (const partition of this.partitions) {
      partition.stop();
      partition.running.interrupt(reason);
      this.#lost.add(partition);
      void partition.running.idle().then(() => this.#lost.delete(partition));
    }
    this.partitions = [];
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.#isDraining = true;
    for (const partition of this.partitions) partition.stop();
    await Promise.all([...this.partitions, ...this.#lost].map(({ running }) => running.drain(deadline)));
  }
}
