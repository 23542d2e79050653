// A result's page.
import { corrections, startSources } from "./corrections.js";
import { lastSigned, startDecision } from "./decision.js";
import { onKeys } from "./keys.js";
import { all, element, one, setup } from "./page.js";
import { startPlayer } from "./player.js";
import { watch } from "./server.js";
import { WallMotion } from "./wall-motion.js";

const WATCH_MS = 3000;
const NEWS_MS = 15_000;

function startTabs() {
  const tabs = all("[data-tab]");
  for (const chosen of tabs) {
    chosen.addEventListener("click", () => {
      for (const tab of tabs) {
        tab.ariaPressed = tab === chosen;
        document.getElementById(tab.dataset.tab).hidden = tab !== chosen;
      }
    });
  }
}

function confirmLastSigning() {
  const { id, at } = lastSigned.get() ?? {};
  lastSigned.forget();
  if (Date.now() - at < NEWS_MS)
    one("#notice").append("Signed: ", element("a", { href: `/results/${id}` }, "the previous study"));
}

// A refusal gives way to its result. A result is never swapped under the reviewer's eyes.
async function watchStudy() {
  const overtaken = ({ open, review }) =>
    !corrections.busy && (!open.includes(setup.id) || review > (setup.review ?? 0));
  const { open } = await watch(setup.id, { everyMs: WATCH_MS, until: overtaken });
  if (setup.refused && open.length && !open.includes(setup.id)) location.replace(`/results/${open[0]}`);
  else one("#changed").hidden = false;
}

function showUnloaded(what, problem) {
  const remedy = problem.remedy ?? { text: "Try again", href: location.pathname };
  const line = Object.assign(one("#unloaded"), { hidden: false, className: "bad" });
  line.replaceChildren(`${what} could not be loaded. ${problem.message} `, element("a", remedy));
}

// Nobody signs contours that they could not see.
async function showImages() {
  let awaited = "The images";
  try {
    const showSurroundings = await startPlayer(keys);
    if (accept) accept.disabled = false;
    awaited = "The whole field and any long-axis cines";
    await showSurroundings();
  } catch (problem) {
    showUnloaded(awaited, problem);
  }
}

const accept = one("[value=accept]");
const motion = one("#wall-motion") && new WallMotion(one("#wall-motion"));
const keys = {
  w: () => location.assign("/"),
  n: () => one("#next").click(),
  ...(accept && { a: () => accept.focus(), i: () => one("#impression").focus() }),
};

onKeys(keys);
startTabs();
startSources();
confirmLastSigning();
if (one("#decision")) startDecision(one("#decision"), motion);
// The browser's Back button would otherwise bring back a page that was left while it was busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
corrections.resume();
if (setup.open) watchStudy();
if (one("#player")) showImages();
