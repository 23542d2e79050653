// Keeps the worklist's rows and times up to date, and says so when it cannot.
const POLL_MS = 5000;
const PATIENCE_MS = 20000;
const AIMING_MS = 1500;

const list = () => document.getElementById("list");
const stale = document.getElementById("stale");
const two = (number) => String(number).padStart(2, "0");
const clock = (date) => `${two(date.getHours())}:${two(date.getMinutes())}`;

// Waiting times follow the server's clock, because a workstation's may be wrong.
const skew = Date.parse(list().dataset.now) - Date.now();
let updated = new Date();
let aimed = 0;

function duration(ms) {
  const minutes = Math.max(0, Math.floor(ms / 60000));
  const hours = Math.floor(minutes / 60);
  if (hours < 1) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${two(minutes % 60)}` : `${Math.floor(hours / 24)} days`;
}

function showTimes() {
  for (const time of list().querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
    time.textContent = `${day} ${clock(date)}`;
  }
  for (const cell of list().querySelectorAll("[data-since]")) {
    cell.textContent = duration(Date.now() + skew - Date.parse(cell.dataset.since));
  }
}

// The focus follows its study, so that Enter never opens another patient.
function replace(html) {
  const focused = document.activeElement;
  const study = focused.closest("[data-study]")?.dataset.study;
  list().replaceWith(new DOMParser().parseFromString(html, "text/html").getElementById("list"));
  if (study) list().querySelector(`[data-study="${study}"] a`)?.focus({ preventScroll: true });
  else if (focused.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

function warn(...why) {
  stale.replaceChildren(`This list is from ${clock(updated)}. `, ...why);
  stale.hidden = false;
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { "If-None-Match": list().dataset.version },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.status === 401) {
    const link = Object.assign(document.createElement("a"), { href: "", textContent: "Log in again" });
    return warn("Your session has ended. ", link);
  }
  if (response.status !== 304) {
    if (!response.ok) return warn("The server cannot update it. Trying again.");
    const html = await response.text();
    // Rows must not move under a pointer that is about to click one.
    if (Date.now() - aimed < AIMING_MS) return;
    replace(html);
  }
  updated = new Date();
  stale.hidden = true;
}

async function poll() {
  if (!document.hidden) await refresh().catch(() => warn("The server does not answer. Trying again."));
  showTimes();
  setTimeout(poll, POLL_MS);
}

document.addEventListener("pointermove", (event) => {
  if (list().contains(event.target)) aimed = Date.now();
});
showTimes();
setTimeout(poll, POLL_MS);
