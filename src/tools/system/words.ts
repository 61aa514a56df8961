// The dashboard's page loads this file too, so it imports nothing of Node's.

export function figure(count: number): string {
  return count.toLocaleString("en-US");
}

/** A count that may have stopped early, such as "20,000+". */
export function lowerBound(count: number, isCapped = false): string {
  return `${figure(count)}${isCapped ? "+" : ""}`;
}

/** Such as "1 dead letter" or "1,200 dead letters". */
export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A length of time in its largest units, such as "42s" or "3h 5m". */
export function span(ms: number | undefined): string {
  if (ms === undefined) return "";
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

export function ago(at: Date | string): string {
  return `${span(Date.now() - new Date(at).getTime())} ago`;
}

export function cut(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).replace(/\p{Surrogate}$/u, "")}…`;
}

/** Spells out the characters, line feeds aside, that drive a terminal or reorder text. JSON stays valid. */
export function inert(text: string): string {
  return text.replace(
    /(?!\n)[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Inert text that cannot pass for more than one line. */
export function oneLine(text: string): string {
  return inert(text.replaceAll("\t", " ").replaceAll("\r\n", "\n")).replaceAll("\n", "\\n");
}
