// Opens the page that the address names, and loads it again whenever the proxy has news.
import { here, link, note, noted } from "./address.js";
import { Missing, ask, reason } from "./api.js";
import { breaksPage } from "./breaks.js";
import { budgetAlarms } from "./budget.js";
import { conversationPage } from "./conversation.js";
import { conversationsPage } from "./conversations.js";
import { costPage } from "./cost.js";
import { h, live } from "./dom.js";
import { loading } from "./folds.js";
import { announcements, faults, topBar } from "./frame.js";
import { overviewPage } from "./overview.js";
import { noteScrollIn, restorePlace } from "./place.js";
import { setCalendar } from "./words.js";
/** @import { Budget, Health, Page, Pulse, Viewer } from "./types.js" */

const POLL_MS = 2000;
/** A hidden tab looks only for what has been forgotten, since its title still shows. */
const HIDDEN_POLL_MS = 30_000;
/** A proxy that takes longer to tell its health counts as away. */
const PATIENCE_MS = 5000;
const SCROLL_REST_MS = 200;

const [top, alarms, budgets, told, main] = [live(topBar), live(faults), live(budgetAlarms), live(announcements), h("main")];
/**
 * `news` changes whenever a page may have, and is empty while the proxy is away.
 * @type {{ viewer?: Viewer, health?: Health, removals?: number, news: string, silence: string, failure: string }}
 */
const proxy = { news: "", silence: "", failure: "" };
/**
 * The open page, and the news that it shows.
 * @type {{ page: Page, path: string, news: string, failure: string, isLoading: boolean, isPlaced: boolean }}
 */
let shown;
let scrollTimer = 0;
/** @type {Element | undefined} */
let scrolledText;

function open() {
  const { page: name, id, path } = here();
  const pages = { breaks: breaksPage, cost: costPage, conversations: () => (id ? conversationPage(id) : conversationsPage(reload)) };
  const page = (Object.entries(pages).find(([known]) => known === name)?.[1] ?? overviewPage)();
  shown = { page, path, news: "", failure: "", isLoading: false, isPlaced: false };
  document.title = "longhaul";
  main.replaceChildren(page.node);
  scrollTo(0, 0);
  showFrame();
  restorePlace();
  void load();
}

function showFrame() {
  const { viewer, health, silence, failure } = proxy;
  const isAway = Boolean(silence || failure || health?.store_away);
  if (viewer) top.show({ ...viewer, now: 0, address: link(here().page) });
  // Without a viewer, the failure is that of the login.
  alarms.show([silence || (viewer && health?.alarm) || failure, !isAway && shown.failure]);
  budgets.node.hidden = isAway;
  main.classList.toggle("stale", isAway || shown.failure !== "");
}

/** It asks nothing of the store and waits for no page, so that nothing delays its alarm. */
async function checkHealth() {
  try {
    proxy.health = await ask("health", {}, { signal: AbortSignal.timeout(PATIENCE_MS) });
    proxy.silence = "";
  } catch (error) {
    proxy.silence = reason(error);
  }
}

async function checkNews() {
  try {
    /** @type {Viewer} */
    const viewer = (proxy.viewer = await ask("api/viewer"));
    setCalendar(viewer);
    /** @type {[Budget, Pulse]} */
    const [budget, pulse] = await Promise.all([ask("api/budget"), ask("api/pulse")]);
    budgets.show(budget.allowances);
    told.show(pulse.announcements);
    // Any part of a page may hold text that has been forgotten since, so none is kept.
    if (pulse.removals !== (proxy.removals ?? pulse.removals)) open();
    proxy.removals = pulse.removals;
    // Ages move on, and so does "today", even while no call comes. A new process may have new prices.
    proxy.news = JSON.stringify([pulse, budget, proxy.health?.pid, Math.floor(viewer.now / 60)]);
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
  if (scrolledText) noteScrollIn(scrolledText);
  scrolledText = undefined;
  if (shown.isPlaced && (scrollY > 0 || here().query.has("y"))) note("y", Math.round(scrollY));
}

/** @param {Event} event */
function scrolled({ target }) {
  if (target instanceof Element) scrolledText = target;
  clearTimeout(scrollTimer);
  scrollTimer = window.setTimeout(noteScroll, SCROLL_REST_MS);
}

history.scrollRestoration = "manual";
document.body.append(top.node, h("div.alarms", alarms.node, told.node, budgets.node), main);
addEventListener("hashchange", open);
addEventListener("scroll", scrolled, { capture: true });
// A link may lead away before the scrolling has come to rest.
addEventListener("click", noteScroll, { capture: true });
open();
poll(checkHealth);
poll(checkNews);
setInterval(() => document.hidden && checkNews(), HIDDEN_POLL_MS);
