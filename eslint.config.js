import js from "@eslint/js";
import globals from "globals";
import { UNCHECKED } from "./.ci/unchecked.js";

export default [
  { ignores: [".venv", ...UNCHECKED] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["assets/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["assets/**"], languageOptions: { globals: globals.node } },
];
