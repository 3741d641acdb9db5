// @ts-check
// Everything but the graph. Each import adds its own behaviour to the page.
import "../shell/controls.js";
import "../shell/dialog.js";
import "../shell/focus.js";
import "../shell/menus.js";
import "../compare/index.js";
import "./charts.js";
import "./components.js";
import { ready } from "../shell/sync.js";
import { noteLostCallback } from "./outcomes.js";
import { startStores } from "./stores.js";

/** @param {() => Promise<unknown>} loadGrid */
export async function start(loadGrid) {
  window.startDash({ callback_resolved: noteLostCallback });
  await ready;
  await new Promise((done) => setTimeout(done, 20)); // for the page to be painted
  await loadGrid(); // any tab may have a table, so no callback is woken before that
  startStores();
}
