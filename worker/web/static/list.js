import { onKeys } from "./keys.js";

const links = [...document.querySelectorAll(".rows tbody a")];

function move(step) {
  const next = links.indexOf(document.activeElement) + step;
  links[Math.max(0, Math.min(links.length - 1, next))]?.focus();
}

onKeys({
  j: () => move(1),
  k: () => move(-1),
  "/": () => document.querySelector("[name=patient]").focus(),
});
