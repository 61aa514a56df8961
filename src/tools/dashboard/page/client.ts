const workMs = 300_000;

/** Moves a token from the address to this tab's storage, out of the history and of screenshots. */
export function takeToken(): void {
  if (location.hash.length < 2) return;
  sessionStorage.setItem("token", location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
}

export function get<Answer>(path: string, signal: AbortSignal): Promise<Answer> {
  return ask(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(workMs)]) });
}

export function post<Answer>(path: string, body: unknown): Promise<Answer> {
  return ask(path, { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(workMs) });
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether the process answered that it has no such thing. */
export function isUnknown(error: unknown): boolean {
  return error instanceof Error && error.cause === 404;
}

async function ask<Answer>(path: string, init: RequestInit): Promise<Answer> {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch((cause) => {
    const remedy = "If it has stopped, run wirepact dashboard again, and open the new address that it prints.";
    throw new Error(`The dashboard's process is not answering. ${remedy}`, { cause });
  });
  const answer = JSON.parse(await response.text(), withDates);
  if (!response.ok) throw new Error(answer.error, { cause: response.status });
  return answer;
}

function withDates(name: string, value: unknown): unknown {
  // JSON writes a time past any calendar as null.
  return /^at$|At$/.test(name) && typeof value !== "number" ? new Date(String(value)) : value;
}
