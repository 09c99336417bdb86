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
/** @import { Budget, Page, Viewer } from "./types.js" */

const POLL_MS = 2000;
/** A proxy that takes longer over the questions of a poll counts as away. */
const PATIENCE_MS = 5000;
const SCROLL_REST_MS = 200;

const [top, alarms, budgets, main] = [live(topBar), live(faults), live(budgetAlarms), h("main")];
/**
 * `news` changes whenever a page may have, and is empty while the proxy is away.
 * @type {{ viewer?: Viewer, news: string, problems: string[], failure: string }}
 */
const proxy = { news: "", problems: [], failure: "" };
/**
 * The open page, and the news that it shows.
 * @type {{ page: Page, news: string, failure: string, isLoading: boolean, isPlaced: boolean }}
 */
let shown;
let isPolling = false;
let scrollTimer = 0;

function open() {
  const { page: name, id } = here();
  const pages = { breaks: breaksPage, cost: costPage, conversations: () => (id ? conversationPage(id) : conversationsPage(reload)) };
  const page = (Object.entries(pages).find(([known]) => known === name)?.[1] ?? overviewPage)();
  shown = { page, news: "", failure: "", isLoading: false, isPlaced: false };
  document.title = "longhaul";
  main.replaceChildren(page.node);
  scrollTo(0, 0);
  showFrame();
  void load();
}

function showFrame() {
  const failure = proxy.failure || shown.failure;
  if (proxy.viewer) top.show({ ...proxy.viewer, now: 0, address: link(here().page) });
  alarms.show([failure, ...proxy.problems]);
  main.classList.toggle("stale", failure !== "");
}

/** It waits for no page, so that a slow one delays no alarm. */
async function poll() {
  if (isPolling || document.hidden) return;
  isPolling = true;
  /** @param {string} path */
  const ask = (path) => get(path, {}, PATIENCE_MS);
  try {
    const health = await ask("health");
    proxy.problems = health.problems;
    /** @type {Viewer} */
    const viewer = (proxy.viewer = await ask("api/viewer"));
    setZone(viewer.zone);
    /** @type {[Budget, string]} */
    const [budget, pulse] = await Promise.all([ask("api/budget"), ask("api/pulse")]);
    budgets.show(budget);
    // Ages move on, and so does "today", even while no call comes.
    proxy.news = JSON.stringify([pulse, health.pid, budget, Math.floor(viewer.now / 60)]);
    proxy.failure = "";
  } catch (error) {
    [proxy.news, proxy.failure, shown.news] = ["", reason(error), ""];
  }
  isPolling = false;
  showFrame();
  void load();
}

async function load() {
  const [mine, { viewer, news }] = [shown, proxy];
  if (!viewer || !news || mine.isLoading || mine.news === news) return;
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
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
open();
void poll();
