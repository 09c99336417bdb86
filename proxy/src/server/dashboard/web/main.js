// Opens the page that the address names, and loads it again whenever the proxy has news.
import { here, link, note, noted } from "./address.js";
import { Missing, get, reason } from "./api.js";
import { breaksPage } from "./breaks.js";
import { budgetAlarms } from "./budget.js";
import { conversationPage } from "./conversation.js";
import { conversationsPage } from "./conversations.js";
import { costPage } from "./cost.js";
import { h, live } from "./dom.js";
import { loading } from "./folds.js";
import { faults, topBar } from "./frame.js";
import { overviewPage } from "./overview.js";
import { setZone } from "./words.js";
/** @import { Budget, Page, Pulse, Viewer } from "./types.js" */

const POLL_MS = 2000;
/** A hidden tab looks only for what has been forgotten, since its title still shows. */
const HIDDEN_POLL_MS = 30_000;
/** A proxy that takes longer to tell its health counts as away. */
const PATIENCE_MS = 5000;
const SCROLL_REST_MS = 200;

const [top, alarms, budgets, main] = [live(topBar), live(faults), live(budgetAlarms), h("main")];
/**
 * `news` changes whenever a page may have, and is empty while the proxy is away.
 * @type {{ viewer?: Viewer, pid?: number, removals?: number, news: string, problems: string[], silence: string, failure: string }}
 */
const proxy = { news: "", problems: [], silence: "", failure: "" };
/**
 * The open page, and the news that it shows.
 * @type {{ page: Page, path: string, news: string, failure: string, isLoading: boolean, isPlaced: boolean }}
 */
let shown;
let scrollTimer = 0;

function open() {
  const { page: name, id, path } = here();
  const pages = { breaks: breaksPage, cost: costPage, conversations: () => (id ? conversationPage(id) : conversationsPage(reload)) };
  const page = (Object.entries(pages).find(([known]) => known === name)?.[1] ?? overviewPage)();
  shown = { page, path, news: "", failure: "", isLoading: false, isPlaced: false };
  document.title = "longhaul";
  main.replaceChildren(page.node);
  scrollTo(0, 0);
  showFrame();
  void load();
}

function showFrame() {
  const failure = proxy.silence || proxy.failure || shown.failure;
  if (proxy.viewer) top.show({ ...proxy.viewer, now: 0, address: link(here().page) });
  alarms.show([failure, ...proxy.problems]);
  main.classList.toggle("stale", failure !== "");
}

/** It asks nothing of the store and waits for no page, so that nothing delays its alarm. */
async function checkHealth() {
  try {
    const { problems, pid } = await get("health", {}, PATIENCE_MS);
    Object.assign(proxy, { problems, pid, silence: "" });
  } catch (error) {
    proxy.silence = reason(error);
  }
}

async function checkNews() {
  try {
    /** @type {Viewer} */
    const viewer = (proxy.viewer = await get("api/viewer"));
    setZone(viewer.zone);
    /** @type {[Budget, Pulse]} */
    const [budget, pulse] = await Promise.all([get("api/budget"), get("api/pulse")]);
    budgets.show(budget);
    // Any part of a page may hold text that has been forgotten since, so none is kept.
    if (pulse.removals !== (proxy.removals ?? pulse.removals)) open();
    proxy.removals = pulse.removals;
    // Ages move on, and so does "today", even while no call comes. A new process may have new prices.
    proxy.news = JSON.stringify([pulse, budget, proxy.pid, Math.floor(viewer.now / 60)]);
    proxy.failure = "";
  } catch (error) {
    [proxy.news, proxy.failure, shown.news] = ["", reason(error), ""];
  }
  void load();
}

/** @param {() => Promise<void>} check */
function poll(check) {
  let isBusy = false;
  async function once() {
    if (isBusy || document.hidden) return;
    isBusy = true;
    await check();
    isBusy = false;
    showFrame();
  }
  document.addEventListener("visibilitychange", once);
  setInterval(once, POLL_MS);
  void once();
}

async function load() {
  const [mine, { viewer, news }] = [shown, proxy];
  if (!viewer || !news || document.hidden || mine.isLoading || mine.news === news) return;
  [mine.isLoading, mine.news] = [true, news];
  try {
    await mine.page.load(viewer);
    [mine.failure, mine.page.node.hidden] = ["", false];
  } catch (error) {
    [mine.news, mine.failure, mine.page.node.hidden] = ["", reason(error), error instanceof Missing];
  }
  mine.isLoading = false;
  showFrame();
  if (mine.failure) return;
  if (!mine.isPlaced) await Promise.all(loading);
  if (mine !== shown) return;
  if (!mine.isPlaced && here().query.has("y")) scrollTo(0, noted("y"));
  mine.isPlaced = true;
  void load();
}

function reload() {
  shown.news = "";
  void load();
}

function noteScroll() {
  clearTimeout(scrollTimer);
  // The address changes a moment before the page does.
  if (shown.path !== here().path) return;
  if (shown.isPlaced && (scrollY > 0 || here().query.has("y"))) note("y", Math.round(scrollY));
}

history.scrollRestoration = "manual";
document.body.append(top.node, h("div.alarms", alarms.node, budgets.node), main);
addEventListener("hashchange", open);
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = window.setTimeout(noteScroll, SCROLL_REST_MS);
});
// A link may lead away before the scrolling has come to rest.
addEventListener("click", noteScroll, { capture: true });
open();
poll(checkHealth);
poll(checkNews);
setInterval(() => document.hidden && checkNews(), HIDDEN_POLL_MS);
