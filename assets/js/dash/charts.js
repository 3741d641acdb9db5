// @ts-check
// The client-side callback of web/charts.py.
import { select } from "../shell/view.js";

/** @param {{points: {customdata?: any}[]} | null} click */
function selectPoint(click) {
  const node = click?.points[0]?.customdata;
  if (node && typeof node === "string") select(/** @type {any} */ (node), null);
}

window.dash_clientside = Object.assign(window.dash_clientside ?? {}, { charts: { selectPoint } });
