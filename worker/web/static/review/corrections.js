// Asks the worker for a new revision, and opens it. Until it is there, nothing is forgotten.
import { keptEdits } from "./edits.js";
import { lasting } from "./memory.js";
import { all, one, setup } from "./page.js";
import { isUnderWay, Problem, post, tell, watch } from "./server.js";

const POLL_MS = 100;
const PATIENCE_MS = 8000;

const sent = lasting("correction");

export const hasEdits = () => Boolean(keptEdits.get()?.length);
export const isReticked = () => all("#series [name=series]").some((box) => box.checked !== box.defaultChecked);

function reason({ status, refusal, error }) {
  if (status === "failed") return `The job failed: ${error}`;
  return refusal ?? "Another result or decision came first.";
}

// It says `busy` as it starts and stops, and `done` before it leaves the page.
class Corrections extends EventTarget {
  busy = false;

  async ask(part, changes, base = setup.id) {
    if (this.busy) return;
    await this.#run(part, async () => {
      const { id } = await post(`/api/predictions/${base}/corrections`, setup.csrf, {
        ...(await changes()),
        seen_review: setup.review,
      });
      sent.set({ id, part: part.id });
      return id;
    });
  }

  // If the page was reloaded or closed while the worker was at it.
  resume() {
    const { id, part } = sent.get() ?? {};
    if (id && document.getElementById(part)) this.#run(document.getElementById(part), () => id);
  }

  #setBusy(busy) {
    this.busy = busy;
    one("#result").classList.toggle("busy", busy);
    this.dispatchEvent(new Event("busy"));
  }

  async #run(part, job) {
    this.#setBusy(true);
    tell(part, "Measuring…");
    try {
      await this.#open(part, await job());
    } catch (problem) {
      tell(part, problem, hasEdits() ? "Your edits are kept." : "");
      this.#setBusy(false);
    }
  }

  async #open(part, id) {
    const started = performance.now();
    const state = await watch(id, {
      everyMs: POLL_MS,
      until: (now) => {
        const unclaimed = now.status === "queued" && performance.now() - started > PATIENCE_MS;
        tell(part, unclaimed ? "Still waiting for a worker. Is one running?" : "Measuring…");
        return !isUnderWay(now);
      },
      onProblem: (problem) => tell(part, problem, "The correction was sent, and opens here when it can."),
    });
    sent.forget();
    if (!state.open.includes(id)) throw new Problem(reason(state));
    keptEdits.forget();
    this.dispatchEvent(new Event("done"));
    location.assign(`/results/${id}`);
  }
}

export const corrections = new Corrections();

export function startSources() {
  const series = one("#series");
  const unlessEdited = (part, ...asked) =>
    hasEdits() && setup.editable
      ? tell(part, new Problem("That would discard your pending edits. Recompute or undo them first."))
      : corrections.ask(part, ...asked);
  series.addEventListener("submit", (event) => {
    event.preventDefault();
    const ticked = new FormData(series).getAll("series").map(Number);
    if (ticked.length) unlessEdited(series, () => ({ series: ticked }));
    else tell(series, new Problem("Tick the series to measure."));
  });
  for (const button of all("[data-restore]")) {
    const { restore, over } = button.dataset;
    button.addEventListener("click", () => unlessEdited(one("#revisions"), () => ({ restore: Number(restore) }), over));
  }
}
