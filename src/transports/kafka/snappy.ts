const magic = Buffer.from("\x82SNAPPY\0", "latin1");
const headerBytes = 16;

/**
 * Java writes snappy as a header and several blocks. Version 1 of the driver reads only a bare block and has no option
 * for a codec, so one batch from a Java producer would stop its partition for good. This wraps the codec in the table
 * that the driver exports, and changes the result only for input that the driver would refuse.
 */
export function readJavaSnappy(codec: { decompressSync(data: Buffer): Buffer }): void {
  const decompress = codec.decompressSync;
  codec.decompressSync = (data) => {
    if (!Buffer.isBuffer(data) || !data.subarray(0, magic.length).equals(magic)) return decompress(data);
    const blocks: Buffer[] = [];
    for (let at = headerBytes; at < data.length; ) {
      const end = at + 4 + data.readUInt32BE(at);
      blocks.push(decompress(data.subarray(at + 4, end)));
      at = end;
    }
    return Buffer.concat(blocks);
  };
}
