// Keeps the pane in step with the run: what is done, the real shapes, and the camera.

import { onFeed, query } from "../shell/sync.js";
import { view } from "../shell/view.js";

export function followRun(pane) {
  let [run, marks] = [null, null];
  let followed; // the stop that the camera last went to
  let isQueued = false;
  let isFetching = false;

  const isShown = (feed) => feed?.model === pane.sheet?.model && feed?.graph === pane.sheet?.id;

  function apply() {
    if (!pane.sheet) return;
    if (isShown(marks)) pane.sheet.learn(marks);
    if (isShown(run)) {
      pane.sheet.learn(run);
      if (!pane.sheet.learnTypes(run.made)) fetchTypes();
    }
    pane.changed();
    follow();
  }

  async function fetchTypes() {
    if (isFetching) return;
    const { sheet } = pane;
    isFetching = true;
    try {
      sheet.learnTypes(await query("graph_run_types", { graph: sheet.id, start: sheet.known }));
      pane.changed();
    } catch (error) {
      return pane.report(error);
    } finally {
      isFetching = false;
    }
    if (isShown(run) && run.made.epoch === sheet.epoch && run.passed > sheet.known) apply();
  }

  /** Stops can come faster than groups open, so the queued task goes to whichever is latest. */
  function follow() {
    if (isQueued || !run?.stop || run.model !== pane.sheet.model || String(run.stop) === followed)
      return;
    // After a reload the view stays as it was left.
    const isWanted = pane.follows && (followed !== undefined || !(pane.wasRestored || view.node));
    if (!isWanted) return void (followed = String(run.stop));
    isQueued = true;
    pane.enqueue(async () => {
      isQueued = false;
      const isAtNode = Boolean(run.stop?.[2]);
      if (run.stopGraph !== pane.sheet.id && (isAtNode || followed !== undefined)) {
        return pane.showGraph(run.stopGraph); // its facts come next, and bring us back here
      }
      if (!run.stop || (isAtNode && !isShown(run))) return;
      followed = String(run.stop);
      if (isAtNode && run.current !== null)
        await pane.reveal(pane.sheet.scene.standIn(run.current));
    });
  }

  onFeed("graph_run", (feed) => {
    run = feed;
    const isOtherModel = () => run.model !== pane.sheet?.model;
    if (isOtherModel()) pane.enqueue(() => isOtherModel() && pane.changeModel());
    apply();
  });
  onFeed("graph_marks", (feed) => {
    marks = feed;
    apply();
  });
  pane.addEventListener("sheet", apply);
  pane.addEventListener("follow", () => {
    followed = "";
    follow();
  });
}
