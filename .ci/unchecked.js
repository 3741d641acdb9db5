// The scripts that are older than ESLint and tsc here. Every other one is checked: add none.

const BY_FOLDER = {
  "assets/js/compare": "index",
  "assets/js/graph": `
    actions camera canvas controls dom export following index keeping keys legend looks menu
    minimap outline paint paint_boxes paint_marks paint_routes palette pane pointer scene search
    selection shapes sheet spatial structure svg text tooltip`,
  "assets/js/inspector": `
    axes charts colours dom frames heatmap index numbers pictures planes plot preview table tiles
    tooltip top traces`,
  "assets/js": "main",
  "assets/js/shell": `
    commands controls dialog files focus keys menus notices plot splitters sync theme view`,
  "assets": "notebook storage",
};

export const UNCHECKED = Object.entries(BY_FOLDER).flatMap(([folder, names]) =>
  names.trim().split(/\s+/).map((name) => `${folder}/${name}.js`),
);
