// Keeps this tab's place in the graph over a reload.

const KEY = "onnxstep.graph";

export function keepPlace({ sheet, camera, folds }) {
  const opened = [...sheet.opened];
  const place = { model: sheet.model, graph: sheet.id, opened, folds, camera: camera.resting };
  sessionStorage.setItem(KEY, JSON.stringify(place));
}

export function keptPlace() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? "null");
}
