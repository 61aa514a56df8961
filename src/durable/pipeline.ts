import type { Logger } from "../flow/logger.ts";
import type { Outage } from "../flow/loop.ts";
import type { AppStore } from "./ports/store.ts";
import type { Settings } from "./settings.ts";

/** What the stages of one running app share. */
export interface Pipeline {
  readonly app: string;
  readonly store: AppStore;
  readonly settings: Settings;
  readonly logger: Logger;
  /** One for all the stages, so that a store being away is one log line. */
  readonly outage: Outage;
}

/** How long a stage rests with no wake. It is the backstop for a wake that was lost. */
export const idleMs = 1000;
