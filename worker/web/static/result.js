import { Editor } from "./editor.js";
import { onKeys } from "./keys.js";
import { Player } from "./player.js";

const data = document.getElementById("result").dataset;
const url = `/results/${data.id}`;
const series = document.getElementById("series");
const decision = document.getElementById("decision");
const keys = { w: () => location.assign("/") };

function complain(form, message) {
  form.querySelector("[role=alert]").textContent = message;
}

function postOnSubmit(form, action, body) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const response = await fetch(`/api/predictions/${data.id}/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-CSRF-Token": data.csrf },
      body: JSON.stringify({ ...await body(event.submitter), seen_review: Number(data.review) || null }),
    });
    const answer = await response.json();
    if (response.ok) location.assign(`/results/${answer.id}`);
    else complain(form, answer.detail);
  });
}

function startEditing(player, form) {
  const editor = new Editor(player);
  postOnSubmit(form, "corrections", () => editor.changes());
  // Otherwise a reviewer could sign the machine's numbers believing them corrected.
  decision.addEventListener("submit", (event) => {
    const reticked = [...series.querySelectorAll("input")].some((box) => box.checked !== box.defaultChecked);
    if ((editor.hasChanges || reticked) && event.submitter.value === "accept") {
      event.preventDefault();
      event.stopImmediatePropagation();
      complain(decision, "Recompute or undo your corrections first.");
    }
  }, { capture: true });
  series.addEventListener("submit", (event) => {
    if (editor.hasChanges) {
      event.preventDefault();
      event.stopImmediatePropagation();
      complain(series, "Other series would discard your corrections. Recompute or undo them first.");
    }
  }, { capture: true });
  Object.assign(keys, { z: () => editor.undo(), a: () => decision.comment.focus() });
}

postOnSubmit(series, "corrections", () => (
  { series: [...series.querySelectorAll(":checked")].map((box) => Number(box.value)) }
));
if (decision) {
  postOnSubmit(decision, "decision", (button) => ({
    accepted: button.value === "accept",
    label: decision.elements.label?.value,
    comment: decision.elements.comment.value,
    confirm_missing_values: decision.elements.missing?.checked,
  }));
}
onKeys(keys);

if (document.getElementById("player")) {
  const player = new Player(`${url}/images`, JSON.parse(data.cine), JSON.parse(data.colours));
  const toggle = (id) => () => document.getElementById(id).click();
  Object.assign(keys, {
    ArrowLeft: () => player.goTo(player.phase - 1),
    ArrowRight: () => player.goTo(player.phase + 1),
    ArrowUp: () => player.goTo(player.phase, player.slice - 1),
    ArrowDown: () => player.goTo(player.phase, player.slice + 1),
    " ": () => player.togglePlay(),
    d: () => player.goTo(player.ed),
    s: () => player.goTo(player.es),
    c: toggle("contours"),
    m: toggle("saliency"),
    f: toggle("flow"),
  });
  const form = document.getElementById("correction");
  if (form) startEditing(player, form);
  player.load().catch((error) => {
    document.getElementById("place").value = `The images could not be loaded: ${error.message}`;
  });
}
