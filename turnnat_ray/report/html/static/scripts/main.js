// Starts the page.

import { Catalog } from "./catalog.js";
import { byId } from "./dom.js";
import { Explorer } from "./explorer.js";
import { bindControls } from "./keys.js";
import { prepareForPrint } from "./printing.js";
import { bindMenu, offerCopies } from "./sections.js";

const page = new Explorer(new Catalog(JSON.parse(byId("data").textContent)));
page.offerWorst();
page.follow();
bindControls(page);
bindMenu();
offerCopies();
prepareForPrint(page.viewer);
addEventListener("hashchange", () => page.follow());
// A link to the present address changes nothing, so it needs following by hand.
addEventListener(
  "click",
  ({ target }) => target.closest("a")?.hash === location.hash && page.follow(),
);
addEventListener("resize", () => page.viewer.draw());
