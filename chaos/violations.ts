export const violationKinds = [
  "lost",
  "ghosts",
  "duplicated",
  "reordered",
  "misdirected",
  "misjudged",
  "stalled",
  "exceeded",
] as const;
export type ViolationKind = (typeof violationKinds)[number];

export type Note = (kind: ViolationKind, sentence: string) => void;
