// Single keys, which mean the same whichever control was used last.

const TYPING = "textarea, select, input:not([type=range], [type=checkbox])";
const REPEATING = /Arrow|^[-+=[\]6789,.e]$/;

// A key's name is `event.key`. Shift is part of it for letters, as "D", and arrows, as "ShiftArrowUp".
function nameOf({ key, shiftKey }) {
  if (key.startsWith("Arrow")) return shiftKey ? `Shift${key}` : key;
  // Caps Lock must not turn "go to ED" into "set ED".
  return /^[a-z]$/i.test(key) ? (shiftKey ? key.toUpperCase() : key.toLowerCase()) : key;
}

export function onKeys(actions) {
  let byPointer = false;
  const release = ({ target }, selector) =>
    byPointer && target.closest(selector) && document.activeElement.matches(selector) && document.activeElement.blur();
  addEventListener("pointerdown", () => {
    byPointer = true;
  });
  addEventListener("click", (event) => release(event, "button, summary, [role=button], [type=checkbox], [type=range]"));
  addEventListener("change", (event) => release(event, "select, [type=checkbox]"));
  addEventListener("keydown", (event) => {
    const { target, key, ctrlKey, metaKey, altKey } = event;
    const name = nameOf(event);
    byPointer = false;
    if (key === "Escape") target.blur();
    // Enter presses a button. A checkbox that was reached by Tab has only Space.
    if (target.matches(TYPING) || (key === " " && target.matches("[type=checkbox]"))) return;
    const chord = metaKey || ((ctrlKey || altKey) && !event.getModifierState("AltGraph"));
    if (chord || !Object.hasOwn(actions, name)) return;
    if (key !== "Escape") event.preventDefault();
    if (!event.repeat || REPEATING.test(name)) actions[name]();
  });
}
