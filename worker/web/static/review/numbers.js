// The main values, which follow the pending edits, and the controls that stand among them.
import { MOMENTS } from "./edits.js";
import { all, one, setup } from "./page.js";

const text = (value) => (Number.isFinite(value) ? value.toFixed(1) : "–");

// What the worker withheld stays withheld until it has checked the contours again.
function estimates({ ventricles, phases }, stack) {
  const found = { ...ventricles.values("lv", phases.lv), ...ventricles.values("rv", phases.rv) };
  return Object.fromEntries(Object.entries(found).filter(([key]) => stack.scaled && setup.values[key] !== null));
}

function surfaceM2(entered) {
  const { height_cm: height, weight_kg: weight } = { ...setup.body, ...entered };
  const known = height && weight && (setup.values.body_surface_m2 || Object.keys(entered).length);
  return known ? Math.sqrt(height * weight) / 60 : setup.values.body_surface_m2;
}

function show(key, value) {
  const place = document.getElementById(key);
  if (!place) return false;
  const changed = value !== undefined && text(value) !== text(setup.values[key]);
  place.textContent = text(changed ? value : setup.values[key]);
  place.parentElement.classList.toggle("edited", changed);
  return changed;
}

function followEdits(edits) {
  const measured = estimates(edits.unedited, edits.stack);
  return () => {
    const { heart } = edits;
    const [now, surface] = [estimates(heart, edits.stack), surfaceM2(heart.body)];
    const resized = Object.keys(heart.body).length > 0;
    for (const row of all(".main-values [data-key]")) {
      const { key } = row.dataset;
      const moved = now[key] !== measured[key];
      row.classList.toggle("edited", show(key, moved ? now[key] : undefined));
      show(`${key}_m2`, (moved || resized) && surface ? now[key] / surface : undefined);
    }
    one("#unemptied").hidden = !(now.lv_sv_ml <= 0 || now.rv_sv_ml <= 0);
    const reshaped = edits.list.some(({ kind, side }) => kind !== "body" && kind !== "overrule" && side !== "rv");
    one("[data-key=lv_max_wall_mm]").classList.toggle("waiting", setup.editable && reshaped);
  };
}

function startDoubt(line, mending) {
  const { edits, view, stack } = mending;
  const { side } = line.dataset;
  const key = setup.bases[side].key_slice;
  const [moment, slice] = [MOMENTS.indexOf(key.moment), stack.sources.indexOf(key.slice)];
  for (const button of all("button", line)) {
    const edit = mending.plane(side, moment, button.value === "in" ? slice : slice + 1);
    button.addEventListener("click", () => {
      view.set({ side, slice, phase: edits.heart.phases[side][moment], playing: false });
      edits.add(edit);
    });
    edits.addEventListener("settled", () => {
      one("span", button).textContent = text(estimates(edits.ifAdded(edit), stack)[`${side}_ef_percent`]);
    });
  }
}

function startBody(input, edits) {
  const key = input.name;
  input.addEventListener("input", () => {
    const value = input.valueAsNumber;
    if (Number.isNaN(value) || value === Number(input.defaultValue)) edits.remove({ kind: "body", key });
    else edits.add({ kind: "body", key, value });
  });
  const fill = () => {
    if (document.activeElement !== input) input.value = edits.heart.body[key] ?? input.defaultValue;
  };
  input.addEventListener("blur", fill);
  edits.addEventListener("settled", fill);
}

export function startNumbers(mending) {
  const { edits } = mending;
  edits.addEventListener("change", followEdits(edits));
  if (!setup.editable) return;
  for (const line of all(".doubt")) startDoubt(line, mending);
  for (const input of all(".body input")) startBody(input, edits);
  for (const button of all("[data-overrule]")) {
    button.addEventListener("click", () => edits.add({ kind: "overrule", code: button.dataset.overrule }));
  }
}
