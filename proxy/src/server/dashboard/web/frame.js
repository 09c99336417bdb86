// What surrounds every page: the top bar, the theme and the alarms.
import { here, link } from "./address.js";
import { h } from "./dom.js";
import { badge, banner } from "./parts.js";
import { sentence } from "./words.js";
/** @import { Viewer } from "./types.js" */

const PAGES = { "": "Overview", conversations: "Conversations", breaks: "Breaks", cost: "Cost" };
const THEME = "longhaul-theme";
const root = document.documentElement;

root.style.colorScheme = localStorage.getItem(THEME) ?? "";

/** Going back to the system's theme forgets the choice, so that the page follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.style.colorScheme = root.style.colorScheme === other ? "" : other;
  localStorage.setItem(THEME, root.style.colorScheme);
}

/** @param {Viewer & { address: string }} viewer */
export function topBar({ tenant, logged_in, observe }) {
  const tabs = Object.entries(PAGES).map(([page, name]) =>
    h("a", { href: link(page), "aria-current": page === here().page && "page" }, name),
  );
  return h(
    "header.top",
    h("a.brand", { href: link("") }, h("img", { src: "assets/icon.svg", alt: "" }), "longhaul"),
    h("nav.tabs", { "aria-label": "Pages" }, tabs),
    h(
      "div.tools",
      observe && badge("Observing only", "info"),
      logged_in && [badge(tenant), h("form", { method: "post", action: "logout" }, h("button", "Log out"))],
      h("button.theme", { click: switchTheme, "aria-label": "Switch between light and dark" }),
    ),
  );
}

/** @param {string[]} texts */
export const faults = (texts) => texts.map((text) => text && banner("bad", sentence(text)));
