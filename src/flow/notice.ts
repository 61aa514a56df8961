import type { Logger } from "./logger.ts";

export type Notice = (message: string) => void;

const quietMs = 60_000;

/** Warns of what a flood repeats, at most once a minute for each message. The messages must be few. */
export function noticeOf(logger: Logger): Notice {
  const saidAt = new Map<string, number>();
  return (message) => {
    const now = performance.now();
    if (now - (saidAt.get(message) ?? -quietMs) < quietMs) return;
    saidAt.set(message, now);
    logger.warn({}, message);
  };
}
