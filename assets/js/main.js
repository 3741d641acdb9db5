// What the graph needs, which is painted first. Each import adds its own behaviour to the page.
import "./shell/commands.js";
import "./shell/splitters.js";
import "./graph/index.js";
import { loadDash } from "./dash/loading.js";

loadDash();
