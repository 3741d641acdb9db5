// @ts-check
// Runs Dash's scripts in the order of need. Together they take twice as long as painting the graph.

const GRAPH_WAIT_MS = 500; // a large graph is still being laid out then, so Dash may as well load
const GRID_LIBRARY = "/dash_ag_grid/"; // as large as all the others together

export async function loadDash() {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById("dash-scripts"));
  const scripts = [...template.content.querySelectorAll("script")];
  const isForGrid = (/** @type {HTMLScriptElement} */ { src }) => src.includes(GRID_LIBRARY);
  await graphPainted();
  const loaded = run(scripts.filter((each) => !isForGrid(each)));
  document.head.append(...template.content.querySelectorAll("link"));
  await loaded;
  const { start } = await import("./page.js");
  start(() => run(scripts.filter(isForGrid)));
}

async function graphPainted() {
  const until = performance.now() + GRAPH_WAIT_MS;
  const pause = () => new Promise((done) => setTimeout(done, 10));
  while (!document.querySelector("#graph[data-ready=true]") && performance.now() < until) {
    await pause();
  }
  await pause();
}

/**
 * Resolves once they have all run, in their order.
 * @param {HTMLScriptElement[]} scripts
 */
function run(scripts) {
  const ends = scripts.map((inert) => {
    const script = document.createElement("script");
    for (const { name, value } of inert.attributes) script.setAttribute(name, value);
    Object.assign(script, { async: false, text: inert.text });
    document.head.append(script);
    return script.src && new Promise((done) => (script.onload = script.onerror = done));
  });
  return Promise.all(ends);
}
