// Each import adds its own behaviour to the page.
import "./shell/controls.js";
import "./shell/commands.js";
import "./shell/dialog.js";
import "./shell/files.js";
import "./shell/focus.js";
import "./shell/menus.js";
import "./shell/splitters.js";
import "./shell/theme.js";
import "./dash/components.js";
import "./dash/grid.js";
import "./graph/index.js";
import "./inspector/index.js";
import "./compare/index.js";
import { noteLostCallback } from "./dash/outcomes.js";

window.startDash({ callback_resolved: noteLostCallback });
