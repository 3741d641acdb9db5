// Short messages in a corner. An error stays until it is clicked, or until it has been long read.

const MOST = 3;

export function notify(text, kind = "note") {
  const list = document.getElementById("notices");
  for (const old of [...list.children]) if (old.textContent === text) old.remove();
  const notice = document.createElement("div");
  notice.className = `notice ${kind}`;
  notice.textContent = text;
  notice.title = "Dismiss";
  notice.onclick = () => getSelection().isCollapsed && notice.remove();
  list.append(notice);
  if (list.children.length > MOST) list.firstChild.remove();
  setTimeout(() => notice.remove(), (kind === "error" ? 15000 : 4000) + text.length * 40);
}
