// Runs in the notebook's own page, beside the frame that shows ours. It declares no functions by
// name, since those would become globals of the notebook.

const NARROWEST = 1040;
const SMALLEST_SCALE = 0.7;

/**
 * To a browser, localhost and 127.0.0.1 are different sites, and it may keep no cookie and no
 * storage for a frame from another site. So the frame takes the notebook's name for this machine.
 */
const joinSite = (frame) => {
  if (location.hostname === "localhost") {
    frame.src = frame.src.replace("//127.0.0.1:", "//localhost:");
  }
};

/**
 * If Jupyter has jupyter-server-proxy, the page is reached through Jupyter's own address, and so
 * needs no tunnel of its own. Returns the page's address there, or null.
 */
const throughJupyter = async (address) => {
  const settings = document.getElementById("jupyter-config-data")?.textContent;
  const base = settings ? JSON.parse(settings).baseUrl : document.body.dataset.baseUrl;
  if (!base) return null;
  const { port, search } = new URL(address);
  const root = new URL(`proxy/${port}/`, new URL(base, location.href));
  const answer = await fetch(`${root}assets/logo.svg${search}`).catch(() => null);
  return answer?.ok && answer.headers.get("Content-Type")?.includes("svg") ? root + search : null;
};

/** A cell is often too narrow for three panes, so the page is drawn a little smaller. */
const fit = (frame) => {
  const scale = Math.max(SMALLEST_SCALE, Math.min(1, frame.parentElement.clientWidth / NARROWEST));
  const size = `${100 / scale}%`;
  Object.assign(frame.style, { width: size, height: size, transform: `scale(${scale})` });
};

const adopt = async (frame) => {
  if (!frame) return;
  const box = frame.parentElement;
  joinSite(frame);
  new ResizeObserver(() => fit(box.firstElementChild)).observe(box);
  const proxied = await throughJupyter(frame.src);
  if (!proxied) return;
  // A new frame, since the failure of the first address could otherwise cancel the second.
  frame.replaceWith(Object.assign(frame.cloneNode(), { src: proxied }));
  box.nextElementSibling.href = proxied;
};
