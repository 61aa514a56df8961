const dayMs = 86_400_000;

/** Gives the first tick after a time. */
export type After = (time: number) => number;

/**
 * Puts a calendar that is read in UTC on a zone's wall clock. Each tick comes when that clock first reaches or passes
 * it: once in an hour that is repeated, and at the end of one that is skipped. Croner does this only for an expression
 * with one time in the day.
 */
export function onWallClock(after: After, timeZone: string): After {
  const format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });

  function offsetAt(time: number): number {
    const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(format.format(time)) ?? [];
    return (sign === "-" ? -60_000 : 60_000) * (Number(hours) * 60 + Number(minutes));
  }

  function firstReaching(wall: number): number {
    const before = offsetAt(wall - dayMs);
    if (offsetAt(wall - before) === before) return wall - before;
    const since = offsetAt(wall + dayMs);
    if (offsetAt(wall - since) === since) return wall - since;
    // No moment shows that time, so this finds the one at which the clock jumps over it.
    let [early, late] = [wall - since, wall - before];
    while (late - early > 1) {
      const middle = Math.floor((early + late) / 2);
      if (offsetAt(middle) === before) early = middle;
      else late = middle;
    }
    return late;
  }

  return (time) => {
    for (let wall = after(time + offsetAt(time)); ; wall = after(wall)) {
      const tick = firstReaching(wall);
      if (tick > time) return tick;
    }
  };
}
