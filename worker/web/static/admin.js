// Keeps the figures up to date, and leaves alone any part that is being used.

const EVERY_MS = 5000;
const stale = document.getElementById("stale");

function isInUse(part) {
  const boxes = [...part.querySelectorAll("input[type=checkbox]")];
  return (
    part.contains(document.activeElement) ||
    (getSelection().containsNode(part, true) && !getSelection().isCollapsed) ||
    boxes.some((box) => box.checked !== box.defaultChecked) ||
    [...part.querySelectorAll("select")].some((select) => select.selectedIndex > 0)
  );
}

async function refresh() {
  const response = await fetch("/admin", { signal: AbortSignal.timeout(6 * EVERY_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const latest = fresh.getElementById(part.id);
    if (!latest || part.classList.toggle("paused", isInUse(part))) continue;
    latest.querySelector("details")?.toggleAttribute("open", !!part.querySelector("details[open]"));
    if (!latest.isEqualNode(part)) part.replaceWith(latest);
  }
}

async function keepFresh() {
  if (!document.hidden)
    stale.hidden = await refresh().then(
      () => true,
      () => false,
    );
  setTimeout(keepFresh, EVERY_MS);
}

// A reload then shows the page, and neither repeats an action nor its message.
history.replaceState(null, "", "/admin");
setTimeout(keepFresh, EVERY_MS);
