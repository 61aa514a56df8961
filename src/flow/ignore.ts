/** For an error or event that is dealt with elsewhere, and for a callback with nothing to do. */
export function ignore(): void {}
