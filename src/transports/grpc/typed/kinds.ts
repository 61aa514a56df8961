export const wireTypes = { varint: 0, fixed64: 1, delimited: 2, fixed32: 5 } as const;
const { varint, fixed64, delimited, fixed32 } = wireTypes;

/** By their numbers in descriptor.proto, each with its wire type and its zero. */
export const kinds = {
  1: ["double", fixed64, 0],
  2: ["float", fixed32, 0],
  3: ["int64", varint, 0n],
  4: ["uint64", varint, 0n],
  5: ["int32", varint, 0],
  6: ["fixed64", fixed64, 0n],
  7: ["fixed32", fixed32, 0],
  8: ["bool", varint, false],
  9: ["string", delimited, ""],
  11: ["message", delimited, undefined],
  12: ["bytes", delimited, undefined],
  13: ["uint32", varint, 0],
  14: ["enum", varint, 0],
  15: ["sfixed32", fixed32, 0],
  16: ["sfixed64", fixed64, 0n],
  17: ["sint32", varint, 0],
  18: ["sint64", varint, 0n],
} as const;

export const labels = { required: 2, repeated: 3 } as const;
