import { render } from "preact";

import { App } from "./view/app";

const main = document.querySelector("main");
if (main) {
  main.replaceChildren();
  render(<App />, main);
}
