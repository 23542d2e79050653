// The reviewer's own score of each segment, on a bull's-eye.
import { all, one } from "./page.js";

export class WallMotion extends EventTarget {
  constructor(panel) {
    super();
    this.segments = all(".segment", panel);
    const scale = [null, ...JSON.parse(panel.dataset.scale)];
    const change = (scoreOf) => {
      this.scores = this.scores.map(scoreOf);
      this.dispatchEvent(new Event("input"));
    };
    for (const segment of all(".segment[role=button]", panel)) {
      const next = () =>
        change((score, index) =>
          this.segments[index] === segment ? scale[(scale.indexOf(score) + 1) % scale.length] : score,
        );
      segment.addEventListener("click", next);
      segment.addEventListener("keydown", ({ key }) => key === "Enter" && next());
    }
    for (const button of all("button", panel)) {
      button.addEventListener("click", () => change((score) => (button.value ? (score ?? button.value) : null)));
    }
    this.#describe();
  }

  get scores() {
    return this.segments.map((segment) => segment.dataset.score || null);
  }

  set scores(scores) {
    for (const [index, segment] of this.segments.entries()) segment.dataset.score = scores[index] ?? "";
    this.#describe();
  }

  #describe() {
    for (const segment of this.segments) {
      const { name, score } = segment.dataset;
      const initial = score.slice(0, 1).toUpperCase();
      segment.ariaLabel = `${name}: ${score ? `${score} (${initial})` : "not scored"}`;
      one("text", segment).textContent = initial;
    }
    const scored = this.scores.filter(Boolean).length;
    one("#scored").textContent = scored ? ` (${scored} scored)` : "";
  }
}
