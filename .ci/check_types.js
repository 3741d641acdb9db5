// tsc reports on every script that another imports, so the unchecked ones' faults are left out here.
import { spawnSync } from "node:child_process";
import { UNCHECKED } from "./unchecked.js";

const { status, stdout, stderr } = spawnSync("tsc --checkJs --pretty false", {
  shell: true,
  encoding: "utf8",
});
const reports = stdout.split(/\n(?! )/).filter(Boolean);
const faults = reports.filter((each) => !UNCHECKED.some((path) => each.startsWith(`${path}(`)));
if (faults.length || (status !== 0 && !reports.length)) {
  console.error([...faults, stderr].join("\n"));
  process.exit(1);
}
