// Leads the page through a comparison: to its tab, then to the worst culprit, then wherever the
// user clicks in it.
import { onFeed, send } from "../shell/sync.js";
import { onView, select, setView, view } from "../shell/view.js";

const OUR_COLOURS = ["impact", "local_error", "total_error"];

// The view remembers what was shown, so that reloading the page moves nothing.
onFeed("comparison", (state) => {
  const usersColour = OUR_COLOURS.includes(view.colour) ? null : view.colour;
  if (!state) return setView({ colour: usersColour });
  const { id, done, sample, colour, culprit } = state;
  if (view.comparing !== id) setView({ comparing: id, tab: "compare", listing: null });
  if (!done || view.compared === id) return;
  setView({ compared: id, colour: colour ?? usersColour });
  // A sample's run has just started over, so what was selected has no value yet.
  if (!culprit || (!sample && (view.node || view.tensor))) return;
  select(culprit.node, culprit.tensor);
  if (culprit.node) send("reach", { node: culprit.node });
});

// Both sides can be shown only of a node that has run, so a click in the tab runs that far.
const PICKING = /^(Enter| |Arrow.*|Page.*|Home|End)$/;
let isInTab = false;
addEventListener("pointerdown", ({ target }) => (isInTab = Boolean(target.closest?.(".compare"))), true);
addEventListener(
  "keydown",
  ({ key, target }) => (isInTab = PICKING.test(key) && Boolean(target.closest?.(".compare"))),
  true,
);
onView((changed) => {
  if (isInTab && changed.includes("node") && view.node) send("reach", { node: view.node });
});
