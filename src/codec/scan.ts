const [quote, backslash] = [0x22, 0x5c];

/** Which limit JSON text is past, going by its brackets and commas outside strings. The text need not be valid. */
export function excessIn(text: string, maxDepth: number, maxMarks: number): "depth" | "values" | undefined {
  let depth = 0;
  let marks = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === quote) at = endOfString(text, at);
    else if (code === 0x5b || code === 0x7b) depth++;
    else if (code === 0x5d || code === 0x7d) {
      depth--;
      marks++;
    } else if (code === 0x2c) marks++;
    if (depth > maxDepth) return "depth";
    if (marks > maxMarks) return "values";
  }
  return undefined;
}

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let escapes = 0;
    while (text.charCodeAt(at - 1 - escapes) === backslash) escapes++;
    if (escapes % 2 === 0) return at;
  }
  return text.length;
}
