// Accepting and rejecting. What the reviewer has typed stays with the study until it is signed.
import { corrections, hasEdits, isReticked } from "./corrections.js";
import { askBeforeClosing, remembered } from "./memory.js";
import { one, setup } from "./page.js";
import { Problem, post, tell } from "./server.js";

const typed = remembered(`report of ${setup.study}`);
export const lastSigned = remembered("last signed");

function keepTyping(form, motion) {
  const { comment, label, impression } = form.elements;
  const draft = typed.get() ?? {};
  const keep = (changes) => typed.set(Object.assign(draft, changes));
  comment.value = draft.comment ?? "";
  comment.addEventListener("input", () => keep({ comment: comment.value }));
  if (!impression) return;
  if (draft.label) label.value = draft.label;
  // The chosen pattern may have become the suggested one, which has no option of its own.
  label.value ||= "suggested";
  label.addEventListener("change", () => keep({ label: label.value }));
  if (draft.motion) motion.scores = draft.motion;
  motion.addEventListener("input", () => keep({ motion: motion.scores }));
  if (draft.impression) impression.value = draft.impression.text;
  one("#carried").hidden = !draft.impression || draft.impression.of === setup.id;
  impression.addEventListener("input", () =>
    keep({ impression: { text: impression.value, of: draft.impression?.of ?? setup.id } }),
  );
  one("#by-rule").addEventListener("click", () => {
    impression.value = impression.dataset.byRule;
    one("#carried").hidden = true;
    keep({ impression: null });
  });
}

function obstacle(form, accepted) {
  if (corrections.busy) return "A correction is being measured.";
  // Otherwise a reviewer could sign the machine's numbers, believing them corrected.
  if (accepted && hasEdits()) return "Recompute or undo your edits first.";
  if (accepted && isReticked()) return "Measure the series that you ticked, or tick them as they were.";
  if (accepted || form.elements.comment.value.trim()) return null;
  form.elements.comment.focus();
  return "Say in the comment why the result is rejected.";
}

export function startDecision(form, motion) {
  const { elements } = form;
  let sending = false;
  keepTyping(form, motion);
  askBeforeClosing(() => Object.values(typed.get() ?? {}).some(Boolean));
  // The second half of a double click may fall on the next patient's button.
  form.addEventListener(
    "click",
    (event) => event.detail > 1 && event.target.matches("button") && event.preventDefault(),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (sending) return;
    const accepted = event.submitter.value === "accept";
    const problem = obstacle(form, accepted);
    tell(form, problem ? new Problem(problem) : "Saving…");
    if (problem) return;
    sending = true;
    try {
      await post(`/api/predictions/${setup.id}/decision`, setup.csrf, {
        accepted,
        comment: elements.comment.value,
        seen_review: setup.review,
        ...(accepted && {
          label: elements.label.value,
          impression: elements.impression.value === elements.impression.dataset.byRule ? "" : elements.impression.value,
          wall_motion: motion.scores,
          confirm_missing_values: elements.missing?.checked,
        }),
      });
    } catch (failure) {
      sending = false;
      tell(
        form,
        failure,
        `${failure.status ? "Nothing was saved" : "It may not have been saved"}. What you typed is kept.`,
      );
      return;
    }
    typed.forget();
    if (accepted) lastSigned.set({ id: setup.id, at: Date.now() });
    location.assign(accepted ? one("#next").href : location.pathname);
  });
}
