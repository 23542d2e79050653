// Requests, with each way in which one can fail put into words.

const TIMEOUT_MS = 60_000;
const RELOAD = { text: "Reload", href: location.pathname };
const LOG_IN = { text: "Log in again", href: `/login?next=${location.pathname}` };

export class Problem extends Error {
  constructor(message, { status, remedy } = {}) {
    super(message);
    Object.assign(this, { status, remedy });
  }
}

export async function request(url, options = {}) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options }).catch(() => {
    throw new Problem("The server cannot be reached.");
  });
  const { ok, status } = response;
  if (ok) return response;
  if (status === 401) throw new Problem("Your session has ended.", { status, remedy: LOG_IN });
  // A proxy's error page is not JSON.
  const { detail } = await response.json().catch(() => ({ detail: `The server answered ${status}.` }));
  throw new Problem(detail, { status, remedy: [403, 409].includes(status) ? RELOAD : undefined });
}

export async function post(url, csrf, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  return (await request(url, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export const isUnderWay = ({ status }) => status === "queued" || status === "running";

// Gives a job's state once `until` holds of it. It goes on asking through a lost connection.
export async function watch(id, { everyMs, until, onProblem }) {
  for (;;) {
    try {
      const state = await (await request(`/results/${id}/state`)).json();
      if (until(state)) return state;
    } catch (problem) {
      onProblem?.(problem);
    }
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

// Fills the `.message` of a part of the page. A text is news, and an error is a failure.
export function tell(part, what = "", more = "") {
  const place = part.querySelector(".message");
  const text = `${what.message ?? what} ${more}`.trim();
  if (place.dataset.text === text) return;
  place.dataset.text = place.textContent = text;
  place.classList.toggle("bad", what instanceof Error);
  if (what.remedy) place.append(" ", Object.assign(document.createElement("a"), what.remedy));
}
