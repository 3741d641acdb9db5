// Each import adds its own behaviour to the page.
import "./shell/slot.js";
import "./shell/controls.js";
import "./shell/commands.js";
import "./shell/dialog.js";
import "./shell/files.js";
import "./shell/focus.js";
import "./shell/menus.js";
import "./shell/plot.js";
import "./shell/splitters.js";
import "./shell/table.js";
import "./shell/theme.js";
import "./graph/index.js";
import "./inspector/index.js";
import "./compare/index.js";

window.startDash();
