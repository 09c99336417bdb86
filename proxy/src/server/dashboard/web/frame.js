// What surrounds every page: the top bar, the theme and the alarms.
import { here, link } from "./address.js";
import { ask } from "./api.js";
import { h } from "./dom.js";
import { badge, banner } from "./parts.js";
import { sentence } from "./words.js";
/** @import { Notice, Viewer } from "./types.js" */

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
export function topBar({ tenant, logged_in, observe, simulated }) {
  const tabs = Object.entries(PAGES).map(([page, name]) =>
    h("a", { href: link(page), "aria-current": page === here().page && "page" }, name),
  );
  return h(
    "header.top",
    h("a.brand", { href: link("") }, h("img", { src: "assets/icon.svg", alt: "" }), "longhaul"),
    h("nav.tabs", { "aria-label": "Pages" }, tabs),
    h(
      "div.tools",
      simulated && badge("Simulated demo", "warn"),
      observe && badge("Observing only", "info"),
      logged_in && [badge(tenant), h("form", { method: "post", action: "logout" }, h("button", "Log out"))],
      h("button.theme", { click: switchTheme, "aria-label": "Switch between light and dark" }),
    ),
  );
}

/** @param {(string | false)[]} texts */
export const faults = (texts) => texts.map((text) => text && banner("bad", sentence(text)));

/** @param {Notice[]} notices */
export const announcements = (notices) =>
  notices.map(({ text }) =>
    h("p.banner.warn.told", { role: "status" }, sentence(text), h("button", { click: () => ask("api/announcements", { text }, { method: "DELETE" }) }, "Dismiss")),
  );
