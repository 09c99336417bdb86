// Opens the page that the address names, and loads it again whenever the proxy has news.
import { here } from "./address.js";
import { get, reason } from "./api.js";
import { breaksPage } from "./breaks.js";
import { conversationPage } from "./conversation.js";
import { conversationsPage } from "./conversations.js";
import { costPage } from "./cost.js";
import { h, live } from "./dom.js";
import { alarms, topBar } from "./frame.js";
import { overviewPage } from "./overview.js";
import { banner } from "./parts.js";
import { sentence } from "./words.js";
/** @import { Page, Viewer } from "./types.js" */

const POLL_MS = 2000;

const [top, alarm, main] = [live(topBar), live(alarms), h("main")];
const failure = live((/** @type {string} */ text) => text && banner("bad", sentence(text)));
/** @type {Page} */
let page;
/** The news that `page` shows. */
let loaded = "";
let isBusy = false;

function open() {
  const { page: name, id } = here();
  if (name === "conversations") page = id ? conversationPage(id) : conversationsPage();
  else if (name === "breaks") page = breaksPage();
  else page = name === "cost" ? costPage() : overviewPage();
  [loaded, isBusy] = ["", false];
  document.title = "longhaul";
  main.replaceChildren(page.node);
  scrollTo(0, 0);
  void refresh();
}

async function refresh() {
  if (isBusy) return;
  const mine = page;
  isBusy = true;
  try {
    /** @type {[Viewer, { problems: string[] }]} */
    const [viewer, { problems }] = await Promise.all([get("api/viewer"), get("health")]);
    top.show({ ...viewer, now: 0, address: location.hash });
    alarm.show({ problems, budget: await get("api/budget").catch(() => null) });
    // Ages move on, and so does "today", even while no call comes.
    const news = `${await get("api/pulse")} ${Math.floor(viewer.now / 60)}`;
    if (mine === page && news !== loaded) await mine.load(viewer);
    if (mine !== page) return;
    loaded = news;
    failure.show("");
  } catch (error) {
    if (mine !== page) return;
    failure.show(reason(error));
  }
  isBusy = false;
}

document.body.append(top.node, h("div.alarms", failure.node, alarm.node), main);
addEventListener("hashchange", open);
document.addEventListener("visibilitychange", refresh);
setInterval(() => document.hidden || refresh(), POLL_MS);
open();
