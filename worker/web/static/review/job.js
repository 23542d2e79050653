// The page of a job that has not finished.
import { isUnderWay, tell, watch } from "./server.js";

await watch(document.getElementById("job").dataset.id, {
  everyMs: 1000,
  until: (state) => {
    tell(document);
    return !isUnderWay(state);
  },
  onProblem: (problem) => tell(document, problem),
});
location.reload();
