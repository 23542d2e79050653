// Joins the views, the toolbar and the keys.
import { corrections } from "./corrections.js";
import { Edits, MOMENTS } from "./edits.js";
import { LongAxis } from "./long-axis.js";
import { Mending } from "./mending.js";
import { Montage } from "./montage.js";
import { startNumbers } from "./numbers.js";
import { all, one, setup } from "./page.js";
import { startPending } from "./pending.js";
import { sections } from "./sections.js";
import { tell } from "./server.js";
import { ShortAxis } from "./short-axis.js";
import { loadStack, loadSurroundings } from "./stack.js";
import { PLAIN_WINDOW, View } from "./view.js";
import { ZOOM_STEP } from "./viewport.js";

const WINDOW_STEP = 10;
const HINTS = { push: "Press beside a contour, and drag against it." };

// Each action has the name that its button gives, and its keys.
function reading(view, edits, large, long) {
  const go = (changes) => () => view.set(changes());
  const toMoment = (moment) => go(() => ({ phase: edits.heart.phases[view.side][moment], playing: false }));
  const toggle = (name) => go(() => ({ [name]: !view[name] }));
  const toSide = (side) =>
    go(() => ({
      side,
      phase: edits.heart.phases[side][edits.heart.phases[view.side].indexOf(view.phase)] ?? view.phase,
    }));
  const reset = () => {
    for (const each of [large, ...long]) each.reset();
    view.set({ window: PLAIN_WINDOW });
  };
  return {
    play: [toggle("playing"), " "],
    earlier: [go(() => ({ phase: view.phase - 1, playing: false })), "ArrowLeft"],
    later: [go(() => ({ phase: view.phase + 1, playing: false })), "ArrowRight"],
    towardBase: [go(() => ({ slice: view.slice - 1 })), "ArrowUp"],
    towardApex: [go(() => ({ slice: view.slice + 1 })), "ArrowDown"],
    ed: [toMoment(0), "d"],
    es: [toMoment(1), "s"],
    lv: [toSide("lv"), "l"],
    rv: [toSide("rv"), "r"],
    contours: [toggle("contours"), "c"],
    saliency: [toggle("saliency"), "m"],
    flow: [toggle("flow"), "f"],
    zoomIn: [() => large.port.zoomBy(ZOOM_STEP), "+", "="],
    zoomOut: [() => large.port.zoomBy(1 / ZOOM_STEP), "-"],
    field: [() => large.wholeField(), "v"],
    reset: [reset, "0"],
    left: [() => large.shift(-1, 0), "ShiftArrowLeft"],
    right: [() => large.shift(1, 0), "ShiftArrowRight"],
    up: [() => large.shift(0, -1), "ShiftArrowUp"],
    down: [() => large.shift(0, 1), "ShiftArrowDown"],
    darker: [() => view.moveWindow(WINDOW_STEP, 0), "6"],
    brighter: [() => view.moveWindow(-WINDOW_STEP, 0), "7"],
    softer: [() => view.moveWindow(0, 2 * WINDOW_STEP), "8"],
    harder: [() => view.moveWindow(0, -2 * WINDOW_STEP), "9"],
    help: [() => one("#keys").togglePopover(), "?"],
  };
}

function editing(mending, large) {
  const { view, edits } = mending;
  const tool = (name) => () => view.set({ tool: view.tool === name ? null : name });
  return {
    setEd: [() => mending.setPhase(0, setup.phases), "D"],
    setEs: [() => mending.setPhase(1, setup.phases), "S"],
    inOut: [() => mending.toggleSlice(), "x"],
    drop: [() => mending.dropEverywhere(), "X"],
    planeUp: [() => mending.stepPlane(-1), "["],
    planeDown: [() => mending.stepPlane(1), "]"],
    push: [tool("push"), "p"],
    brush: [tool("brush"), "b"],
    noTool: [() => view.set({ tool: null }), "Escape"],
    smaller: [() => large.resizeBrush(1 / ZOOM_STEP), ","],
    larger: [() => large.resizeBrush(ZOOM_STEP), "."],
    apply: [() => large.applyTool(), "e"],
    undo: [() => edits.replace(edits.list.slice(0, -1)), "z"],
    recompute: [() => edits.list.length && one("#recompute").click(), "u"],
  };
}

function startToolbar(view, actions) {
  const slider = one("#phase");
  const buttons = all("[data-action]");
  slider.addEventListener("input", () => view.set({ phase: slider.valueAsNumber - 1, playing: false }));
  for (const button of buttons) button.addEventListener("click", () => actions[button.dataset.action][0]());
  view.onDraw(() => {
    slider.value = view.phase + 1;
    for (const button of buttons) {
      const { action } = button.dataset;
      const words = action === "play" && (view.playing ? "Pause" : "Play");
      if (words && words !== button.textContent) button.textContent = words;
      if (button.ariaPressed) button.ariaPressed = view[action] === true || [view.side, view.tool].includes(action);
    }
    one("#brush-options")?.toggleAttribute("hidden", view.tool !== "brush");
    const hint = view.hint || (HINTS[view.tool] ?? "");
    if (one("#hint").textContent !== hint) one("#hint").textContent = hint;
  });
}

function startCorrecting(view, edits) {
  const panel = one("#pending");
  one("#recompute").addEventListener("click", () => corrections.ask(panel, () => edits.changes()));
  edits.addEventListener("settled", () => corrections.busy || tell(panel));
  corrections.addEventListener("done", () => view.keep());
  const lock = () => {
    edits.locked = corrections.busy;
    view.redraw();
  };
  corrections.addEventListener("busy", lock);
  lock();
}

// The slice on which the LV's EF rests most, or else the middle one.
function firstPlace(stack) {
  const key = setup.bases.lv?.key_slice;
  if (!key) return { slice: Math.floor(stack.slices / 2), phase: setup.phases.lv[0] };
  return { slice: stack.sources.indexOf(key.slice), phase: setup.phases.lv[MOMENTS.indexOf(key.moment)] };
}

// Adds its keys to `keys`. What it returns loads the rest, which the first look does not wait for.
export async function startPlayer(keys) {
  const stack = await loadStack(setup.id);
  const [edits, view] = [new Edits(stack), new View(stack, firstPlace(stack))];
  const [mending, large] = [new Mending(view, edits), new ShortAxis(view, edits)];
  let cines = [];
  const along = sections(stack, stack.labels[setup.phases.lv[0]], () => cines);
  const long = all(".long-axis").map((pane, number) => new LongAxis(pane, along, number, mending));
  new Montage(mending);
  const actions = { ...reading(view, edits, large, long), ...(setup.editable && editing(mending, large)) };
  for (const [action, ...names] of Object.values(actions)) for (const name of names) keys[name] = action;
  startToolbar(view, actions);
  startNumbers(mending);
  if (one("#pending")) startPending(edits);
  if (setup.editable) startCorrecting(view, edits);
  edits.addEventListener("change", () => view.redraw());
  edits.show();
  one("#unloaded").hidden = true;
  large.port.canvas.dataset.loaded = "heart";
  return async () => {
    ({ fields: large.fields, cines } = await loadSurroundings(setup.id, stack, () => view.redraw()));
    view.redraw();
    large.port.canvas.dataset.loaded = "all";
  };
}
