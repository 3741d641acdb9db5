// The one tooltip of the inspector's pictures. Unlike Plotly's own, it never reads text as markup.

import { h } from "./dom.js";

const GAP = 14;
const box = h("div", { class: "inspector-tooltip", role: "tooltip", hidden: "" });

export function showTooltip({ clientX, clientY }, lines) {
  if (!lines) return hideTooltip();
  if (!box.isConnected) document.body.append(box);
  box.textContent = lines.filter(Boolean).join("\n");
  box.hidden = false;
  const left = Math.min(clientX + GAP, innerWidth - box.offsetWidth - 4);
  const above = clientY + GAP + box.offsetHeight > innerHeight;
  const top = above ? clientY - GAP - box.offsetHeight : clientY + GAP;
  box.style.transform = `translate(${Math.max(0, left)}px, ${top}px)`;
}

export function hideTooltip() {
  box.hidden = true;
}
