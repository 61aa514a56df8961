/** What other libraries call our options, in lower case. */
const foreignNames = new Map<string, readonly string[]>([
  ["ssl", ["tls"]],
  ["https", ["tls"]],
  ["secure", ["tls"]],
  ["auth", ["authenticate", "sasl", "token"]],
  ["user", ["username"]],
  ["uri", ["url"]],
  ["baseurl", ["url"]],
  ["address", ["url", "endpoint", "host"]],
  ["url", ["endpoint", "brokers"]],
  ["hostname", ["host"]],
  ["bootstrapservers", ["brokers"]],
  ["groupid", ["group"]],
  ["queue", ["group"]],
  ["transport", ["via"]],
  ["retries", ["maxAttempts"]],
  ["maxretries", ["maxAttempts"]],
  ["attempts", ["maxAttempts"]],
  ["deadline", ["timeoutMs"]],
  ["abortsignal", ["signal"]],
  ["metadata", ["headers"]],
  ["messageid", ["id"]],
  ["jobid", ["id"]],
  ["key", ["partitionKey"]],
  ["secret", ["key"]],
  ["prefix", ["basePath"]],
  ["bodylimit", ["maxMessageBytes"]],
]);

/** The known name that was most likely meant, if any is near. One such as "listen.port" goes by its last part. */
export function nearestName(given: string, known: readonly string[]): string | undefined {
  const name = given.slice(0, 80).toLowerCase().replace(/[._-]/g, "");
  const meant = foreignNames.get(name);
  let nearest: string | undefined;
  let least = Math.max(1, Math.floor(name.length / 3)) + 1;
  for (const candidate of known) {
    const last = candidate.slice(candidate.lastIndexOf(".") + 1);
    const lower = last.toLowerCase();
    const isStem = name.length >= 3 && lower.startsWith(name);
    const distance = meant?.includes(last) ? 0 : Math.min(editsBetween(name, lower), isStem ? 1 : Infinity);
    if (distance < least) [nearest, least] = [candidate, distance];
  }
  return nearest;
}

/** How many letters must be added, dropped or changed, or neighbours swapped, to make one word of the other. */
export function editsBetween(one: string, other: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number): number => (i < 0 || j < 0 ? Math.max(i, j) + 1 : (rows[i]?.[j] as number));
  for (let i = 0; i < one.length; i++) {
    const row: number[] = [];
    rows.push(row);
    for (let j = 0; j < other.length; j++) {
      const swapped = i > 0 && j > 0 && one[i] === other[j - 1] && one[i - 1] === other[j];
      const changed = at(i - 1, j - 1) + Number(one[i] !== other[j]);
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, changed, swapped ? at(i - 2, j - 2) + 1 : Infinity));
    }
  }
  return at(one.length - 1, other.length - 1);
}
