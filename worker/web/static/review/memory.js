// What the browser keeps for the reviewer who is logged in.
import { setup } from "./page.js";

const KEPT_MS = 7 * 24 * 3600 * 1000;
const LASTING = "cinebeat: ";
const LEAVING_MS = 1000;

// The tab's storage outlasts a reload and a new login, and leaves nothing on a shared computer.
export function remembered(name) {
  const key = `${setup.user}: ${name}`;
  return {
    get: () => JSON.parse(sessionStorage.getItem(key)),
    set: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
    forget: () => sessionStorage.removeItem(key),
  };
}

// It outlasts the tab, so it must hold no free text, which could name the patient. It belongs to one
// revision, known by its time too, since a new or restored database gives the same ids to others.
export function lasting(name) {
  const key = `${LASTING}${setup.user}: ${name} of ${setup.id}, ${setup.made}`;
  return {
    get: () => JSON.parse(localStorage.getItem(key))?.value,
    set: (value) => localStorage.setItem(key, JSON.stringify({ value, at: Date.now() })),
    forget: () => localStorage.removeItem(key),
    inOtherTab: (changed) => addEventListener("storage", (event) => event.key === key && changed()),
  };
}

for (const [key, text] of Object.entries(localStorage)) {
  if (key.startsWith(LASTING) && Date.now() - JSON.parse(text).at > KEPT_MS) localStorage.removeItem(key);
}

// Has the browser ask before the tab is closed, but not before the page's own links are followed.
export function askBeforeClosing(wouldLose) {
  let followed = Number.NEGATIVE_INFINITY;
  window.navigation?.addEventListener("navigate", ({ timeStamp }) => {
    followed = timeStamp;
  });
  addEventListener("beforeunload", (event) => {
    if (event.timeStamp - followed > LEAVING_MS && wouldLose()) event.preventDefault();
  });
}
