import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error" } },
  // tasks.js runs in both Node and the browser, so it may use only what they share.
  { files: ["tasks.js"], languageOptions: { globals: globals["shared-node-browser"] } },
  { ignores: ["tasks.js"], languageOptions: { globals: globals.node } },
];
