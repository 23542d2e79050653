// Single-key shortcuts that stay out of the way of typing and of the browser's own.
export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    const typing = target.matches("textarea, select, input:not([type=range], [type=checkbox])");
    const pressing = key === " " && target.matches("button, summary, input");
    const sliding = key.startsWith("Arrow") && target.matches("input[type=range]");
    if (key === "Escape") target.blur();
    if (typing || pressing || sliding || event.ctrlKey || event.metaKey || event.altKey) return;
    if (Object.hasOwn(actions, key)) {
      event.preventDefault();
      actions[key]();
    }
  });
}
