// @ts-check
// What the AG Grids of web/grids.py call: their cells, their clicks and keys, and their refreshing.
import { isDashBusy, send } from "../shell/sync.js";
import { onView, select, view } from "../shell/view.js";
import { Name } from "./name.js";

const { createElement, useEffect } = window.React;
const LETTER_PIXELS = 7; // as in web/grids.py
const PADDING_PIXELS = 13;
const STUCK_MS = 1000;
const MOVES = /^(ArrowUp|ArrowDown|PageUp|PageDown|Home|End)$/;

/** @typedef {import("ag-grid-community").GridApi} Api */
/** @typedef {import("./name.js").Words} Words */
/** @typedef {{text: string, order: string | number | null, words: Words | null}} Value */
/**
 * @typedef {object} State
 * @property {string} name
 * @property {string} version
 * @property {number} size
 * @property {unknown} current
 * @property {string | null} opens
 * @property {object[] | null} tail The last rows of a log.
 */

/** @type {Map<Api, State & {isPointed?: boolean, wasStuck?: boolean}>} */
const grids = new Map();

const isInfinite = (/** @type {Api} */ api) => api.getGridOption("rowModelType") === "infinite";

/**
 * React makes text of it, so that no name is read as markup.
 * @param {{value?: Value}} props
 */
function Cell({ value }) {
  if (!value) return null;
  if (value.words) return createElement(Name, { words: value.words });
  return createElement("span", { title: value.text }, value.text);
}

/**
 * What is missing comes last, in either direction.
 * @param {Value} first
 * @param {Value} second
 * @param {unknown} _firstRow
 * @param {unknown} _secondRow
 * @param {boolean} isDescending
 */
function compareCells({ order: a }, { order: b }, _firstRow, _secondRow, isDescending) {
  if (a === null || b === null) return (Number(a === null) - Number(b === null)) * (isDescending ? -1 : 1);
  return a < b ? -1 : Number(a > b);
}

/** @param {import("ag-grid-community").RowClassParams} params */
function isSelected({ api, data }) {
  const current = grids.get(api)?.current;
  if (!data || !(data.node ?? current)) return false;
  return data.node ? data.node === (view.node ?? current) : data.key === current;
}

/**
 * @param {import("ag-grid-community").CellClickedEvent} params
 */
function cellClicked({ api, data, event }) {
  const { button, detail } = /** @type {MouseEvent} */ (event);
  if (!data || button) return;
  const opens = grids.get(api)?.opens;
  if (opens && detail === (data.node ? 2 : 1)) send(opens, { key: data.key });
  else if (data.node) select(data.node);
}

/**
 * @param {import("ag-grid-community").CellKeyDownEvent} params
 */
function cellKeyDown({ api, data, event }) {
  const { key } = /** @type {KeyboardEvent} */ (event);
  const state = grids.get(api);
  if (key === "Enter" && data && state?.opens) send(state.opens, { key: data.key });
  if (!state || !MOVES.test(key)) return;
  state.isPointed = true;
  requestAnimationFrame(() => selectPointed(api));
}

/**
 * Select the node of the row that the keys have reached, once that row has arrived.
 * @param {Api} api
 */
function selectPointed(api) {
  const [state, cell] = [grids.get(api), !api.isDestroyed() && api.getFocusedCell()];
  const row = state?.isPointed && cell && api.getDisplayedRowAtIndex(cell.rowIndex)?.data;
  if (!state || !row) return;
  state.isPointed = false;
  if (row.node) select(row.node);
}

/**
 * Widen the columns that don't flex, so that no figure or shape is ever cut.
 * @param {Api} api
 */
function fitColumns(api) {
  /** @type {any[]} */
  const rows = [];
  api.forEachNode(({ data }) => data && rows.push(data));
  const fixed = (api.getColumns() ?? []).filter((column) => !column.getFlex());
  const wider = fixed.flatMap((column) => {
    const colId = column.getColId();
    const letters = Math.max(0, ...rows.map((row) => row[colId]?.text.length ?? 0));
    const width = PADDING_PIXELS + LETTER_PIXELS * letters;
    return width > column.getActualWidth() ? [{ colId, width }] : [];
  });
  // `setColumnWidths` would take the room only from the columns to the right.
  if (wider.length) api.applyColumnState({ state: wider });
}

/** @param {import("ag-grid-community").ModelUpdatedEvent} params */
function modelUpdated({ api }) {
  if (api.isDestroyed()) return;
  fitColumns(api);
  selectPointed(api);
}

/** @param {Api} api */
function markSelected(api) {
  for (const row of api.getRenderedNodes()) if (row.data) row.updateData(row.data);
}

/** @param {State} state */
export function GridState(state) {
  useEffect(() => void follow(state), [state]);
  return null;
}

/** @param {State} state */
async function follow(state) {
  const api = await window.dash_ag_grid.getApiAsync({ grid: state.name }).catch(() => null);
  // An infinite grid takes no rows until dash-ag-grid has given it its source, a moment later.
  while (api && !api.isDestroyed() && isInfinite(api) && !api.getGridOption("datasource")) {
    await new Promise(requestAnimationFrame);
  }
  if (!api || api.isDestroyed()) return;
  const before = grids.get(api);
  grids.set(api, { ...before, ...state });
  if (isInfinite(api)) followRows(api, before, state);
  markSelected(api);
}

/**
 * @param {Api} api
 * @param {State | undefined} before
 * @param {State} state
 */
function followRows(api, before, { version, size, tail }) {
  if (before?.version === version && before.size === size) return;
  const first = size - (tail?.length ?? 0);
  api.setRowCount(size, true);
  if (before && (before.version !== version || before.size < first)) api.refreshInfiniteCache();
  if (!tail) return;
  tail.forEach((row, place) => api.getDisplayedRowAtIndex(first + place)?.updateData(row));
  fitColumns(api);
  api.ensureIndexVisible(size - 1, "bottom");
}

/** A grid asks for one block of rows at a time, and would wait for ever on an answer that is lost. */
function askAgainIfStuck() {
  for (const [api, state] of grids) {
    if (api.isDestroyed()) grids.delete(api);
    if (api.isDestroyed() || !isInfinite(api)) continue;
    const blocks = Object.values(api.getCacheBlockState());
    const isStuck = !isDashBusy() && blocks.some(({ pageStatus }) => pageStatus !== "loaded");
    if (isStuck && state.wasStuck) {
      const getRowsResponse = { rowData: [], rowCount: state.size };
      window.dash_clientside.set_props({ grid: state.name }, { getRowsResponse });
      setTimeout(() => api.isDestroyed() || api.refreshInfiniteCache(), STUCK_MS / 10);
    }
    state.wasStuck = isStuck && !state.wasStuck;
  }
}

setInterval(askAgainIfStuck, STUCK_MS);

onView((/** @type {string[]} */ changed) => {
  if (!changed.includes("node")) return;
  for (const api of grids.keys()) if (!api.isDestroyed()) markSelected(api);
});

window.dashAgGridComponentFunctions = { Cell };
window.dashAgGridFunctions = { cellClicked, cellKeyDown, compareCells, isSelected, modelUpdated };
