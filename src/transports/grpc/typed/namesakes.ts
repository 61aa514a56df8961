/** A message or an enum. */
type Candidate =
  | { readonly field: readonly { readonly name: string }[] }
  | { readonly value: readonly { readonly name: string; readonly number: number }[] };

/** A message's entry in a package definition. Older loaders give it no functions. */
export interface LoadedMessage {
  serialize?(value: object): Uint8Array;
  deserialize?(bytes: Buffer): unknown;
}

/** Puts a value in the field whose type is in question. */
export type Place = (value: unknown) => object;

/**
 * The loader writes "Status" for both shop.Status and shop.Order.Status, so only its own encoder knows which a field of
 * Order has. This counts a candidate's members if the encoder knows them all, and is 0 if not.
 */
export function fitOf(owner: LoadedMessage | undefined, place: Place, type: Candidate): number {
  const bytesOf = (value: unknown): string => {
    try {
      return String(Array.from(owner?.serialize?.(place(value)) ?? []));
    } catch {
      return "refused";
    }
  };
  // A member that the encoder knows is written or refused, and any other is left out.
  const known =
    "field" in type
      ? type.field.map(
          ({ name }) => bytesOf({ [name]: 1 }) !== bytesOf({}) || bytesOf({ [name]: "AQ==" }) !== bytesOf({}),
        )
      : type.value.map(({ name, number }) => number === 0 || bytesOf(name) === bytesOf(number));
  return known.every(Boolean) ? known.length : 0;
}
