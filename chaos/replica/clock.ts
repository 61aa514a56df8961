import { openSync, readSync } from "node:fs";
import type { ClockAddress } from "./protocol.ts";

/** The machine's time, which the business tables record whatever this process's clock says. */
export const trueNow: () => number = Date.now;

/** Makes this process's wall clock follow one of the run's. */
export function followClock({ path, index }: ClockAddress, onMove: (byMs: number) => void): void {
  const file = openSync(path, "r");
  const cell = new Int32Array(1);
  const read = (): number => {
    readSync(file, cell, 0, cell.byteLength, index * cell.byteLength);
    return cell[0] as number;
  };
  let offsetMs = read();
  Date.now = (): number => {
    const before = offsetMs;
    offsetMs = read();
    if (offsetMs !== before) onMove(offsetMs - before);
    return trueNow() + offsetMs;
  };
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, subclass) => Reflect.construct(target, args.length > 0 ? args : [Date.now()], subclass),
  });
}
