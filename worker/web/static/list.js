// The keys of a list of studies.
function move(step) {
  const links = [...document.querySelectorAll(".rows .name a")];
  const next = links.indexOf(document.activeElement) + step;
  links[Math.max(0, Math.min(links.length - 1, next))]?.focus();
}

const actions = new Map([
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["/", () => document.querySelector("[name=patient]").focus()],
]);

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  const typing = event.target.matches("select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !actions.has(event.key)) return;
  event.preventDefault();
  actions.get(event.key)();
});
