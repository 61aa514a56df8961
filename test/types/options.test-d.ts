import { checkOptions, type KnownOptions } from "wirepact/transport";

interface Options {
  readonly url: string;
  readonly retry?: { readonly count?: number; readonly waitMs?: number } | false;
}

declare const options: Options;

checkOptions("mine()", options, { url: true, retry: { count: true, waitMs: true } });
// @ts-expect-error The list lacks an optional member.
checkOptions("mine()", options, { url: true });
// @ts-expect-error The nested list lacks a member.
checkOptions("mine()", options, { url: true, retry: { count: true } });
// @ts-expect-error The list has a name that the type lacks.
checkOptions("mine()", options, { url: true, retry: true, ssl: true });
// @ts-expect-error The list lacks a member of one side of a union.
export const known: KnownOptions<{ url: string } | { app: string }> = { url: true };
