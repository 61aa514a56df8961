/** The least that an ORM's query offers: it runs at each `then`, which returns nothing, and it has no `catch`. */
export function lazyQuery(run) {
  // biome-ignore lint/suspicious/noThenProperty: it is a thenable
  return { then: (resolve) => void resolve(run()) };
}
