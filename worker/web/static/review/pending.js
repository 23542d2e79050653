// The list of pending edits, in words.
import { MOMENTS } from "./edits.js";
import { element, one } from "./page.js";

function planeText(place, number) {
  const slice = Math.floor(place);
  const counted = Math.round(100 * (slice + 1 - place));
  return counted === 100 ? `starts at slice ${number(slice)}` : `starts with ${counted}% of slice ${number(slice)}`;
}

function describe(edit, { sources }) {
  const number = (slice) => sources[slice] + 1;
  const [side, moment] = [edit.side?.toUpperCase(), MOMENTS[edit.moment]];
  const phases = edit.phase === null ? "in every phase" : `in phase ${edit.phase + 1} only`;
  switch (edit.kind) {
    case "phase":
      return `${side} ${moment} is phase ${edit.phase + 1}`;
    case "plane":
      return `${side} at ${moment} ${planeText(edit.place, number)}`;
    case "drop":
      return `Slice ${number(edit.slice)} is out of the ${side}, ${phases}`;
    case "stroke":
      return `${edit.tool === "push" ? "Pushed" : "Brushed"} slice ${number(edit.slice)}, ${phases}`;
    case "body":
      return edit.key === "height_cm" ? `Height ${edit.value} cm` : `Weight ${edit.value} kg`;
    default:
      return `Overrule ${edit.code}`;
  }
}

export function startPending(edits) {
  const panel = one("#pending");
  one("#undo-all").addEventListener("click", () => edits.replace([]));
  edits.addEventListener("settled", () => {
    const items = edits.list.map((edit) => {
      const words = describe(edit, edits.stack);
      const undo = element("button", { type: "button", ariaLabel: `Undo: ${words}` }, "Undo");
      // The next edit's button takes this one's place, under the second half of a double click.
      undo.addEventListener("click", (event) => event.detail > 1 || edits.remove(edit));
      return element("li", {}, element("span", {}, words), undo);
    });
    one("ol", panel).replaceChildren(...items);
    panel.hidden = !items.length;
    items.at(-1)?.scrollIntoView({ block: "nearest", container: "nearest" });
  });
}
