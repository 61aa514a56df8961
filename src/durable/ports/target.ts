import { isFaultName } from "../../contract/event.ts";

/** The `group` of a message that was published `to` a whole app. No group can have this name. */
export const everyGroup = "*";

export function isForGroup(message: { readonly group: string | undefined }, group: string): boolean {
  return message.group === undefined || message.group === everyGroup || message.group === group;
}

/** Whether it was published with `to`, which makes its `group` part of its dedup identity. A fault's group is not. */
export function isTargeted({ event, group }: { readonly event: string; readonly group?: string | undefined }): boolean {
  return group !== undefined && !isFaultName(event);
}
