// The conversation's chart, and the ways to move in it: pointer, touch, keys and zoom.
import { note, noted } from "./address.js";
import { h, replace, svg } from "./dom.js";
import { card, key } from "./parts.js";
import { plot, promptOf } from "./plot.js";
import { dotted, duration, grouped, moment, spelled, tokens } from "./words.js";
/** @import { Step } from "./types.js" */

const FEWEST_CALLS = 20;
const ZOOM = 3;
/** @type {Record<string, number>} */
const KEYS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -50, PageDown: 50, Home: -Infinity, End: Infinity };

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

/** @param {Step} step */
function describe(step) {
  /** @type {(kind: string, label: string, count: number | null) => HTMLElement} */
  const row = (kind, label, count) => h("p", key(kind, label), h("b", kind === "history" && "~", tokens(count)));
  return [
    h("p", h("b", `Call ${grouped(step.number)}`), h("small", moment(step.at))),
    step.failed
      ? h("p", key("failed", `Failed: ${step.failed}`))
      : [
          row("history", "Full history", step.history),
          row("fresh", "Fresh", step.fresh),
          row("written", "Cache write", step.written),
          row("read", "Cache read", step.read),
        ],
    step.pause !== undefined && h("p", key("pauses", `After a pause of ${duration(step.pause)}`)),
    step.cut && h("p", key("cuts", spelled(step.cut))),
    step.cause && h("p", key("breaks", `Break: ${step.cause.replaceAll("_", " ")}`)),
  ];
}

/** @param {(call: string) => unknown} choose */
export function chart(choose) {
  /** @type {Step[]} */
  let steps = [];
  /** @type {ReturnType<typeof plot> | undefined} */
  let drawn;
  /** The chosen call, the first one in view, and how many are in view. */
  let [chosen, first, count] = [-1, noted("from"), noted("zoom") ? Math.max(noted("zoom"), FEWEST_CALLS) : Infinity];

  const picture = svg("svg", { tabindex: 0, role: "slider", "aria-label": "Calls", "aria-valuemin": 1 });
  const [cursor, hover, tip] = [svg("path.cursor"), svg("path.hover"), h("div.tip")];
  const frame = h("div.chart", picture, tip);
  const pan = /** @type {HTMLInputElement} */ (h("input.pan", { type: "range", "aria-label": "Move along", input: panned, change: noteZoom }));
  const zoomOut = h("button", { "aria-label": "Zoom out", click: () => zoom(count * ZOOM) }, "−");
  const zoomIn = h("button", { "aria-label": "Zoom in", click: () => zoom(Math.min(count, steps.length) / ZOOM) }, "+");
  const isInView = () => chosen >= first && chosen < first + count;

  function draw() {
    if (steps.length === 0 || frame.clientWidth === 0) return;
    const last = Math.max(steps.length - count, 0);
    first = clamp(Math.round(first), 0, last);
    drawn = plot(steps.slice(first, first + count), frame.clientWidth);
    picture.setAttribute("height", String(drawn.height));
    cursor.setAttribute("d", isInView() ? drawn.cursor(chosen - first) : "");
    replace(picture, drawn.shapes, hover, cursor);
    Object.assign(pan, { max: last, value: first, hidden: last === 0 });
    zoomOut.toggleAttribute("disabled", last === 0);
    zoomIn.toggleAttribute("disabled", Math.min(count, steps.length) <= FEWEST_CALLS);
  }

  function noteZoom() {
    note("zoom", ...(count === Infinity ? [] : [count]));
    note("from", ...(count === Infinity ? [] : [first]));
  }

  function panned() {
    first = pan.valueAsNumber;
    draw();
  }

  /** @param {number} wanted */
  function zoom(wanted) {
    const centre = isInView() ? chosen : first + Math.min(count, steps.length) / 2;
    count = wanted >= steps.length - ZOOM ? Infinity : Math.max(Math.round(wanted), FEWEST_CALLS);
    first = centre - count / 2;
    draw();
    noteZoom();
  }

  /** @param {MouseEvent} event */
  function indexUnder({ clientX, clientY }) {
    const { left, top } = picture.getBoundingClientRect();
    return drawn?.indexAt(clientX - left, clientY - top) ?? 0;
  }

  // A finger cannot hover, so the tip of a tap stays, under the chart.
  picture.addEventListener("click", (event) => {
    tip.classList.toggle("tapped", event.pointerType === "touch");
    if (drawn) choose(steps[first + indexUnder(event)].id);
    if (event.pointerType === "touch") tip.scrollIntoView({ block: "nearest" });
  });
  picture.addEventListener("pointermove", (event) => {
    if (!drawn || event.pointerType === "touch") return;
    const index = indexUnder(event);
    replace(tip, describe(steps[first + index]));
    const [at, room] = [drawn.x(index), tip.offsetWidth + 14];
    tip.style.left = `${Math.max(at + room < frame.clientWidth ? at + 14 : at - room, 0)}px`;
    hover.setAttribute("d", drawn.cursor(index));
  });
  picture.addEventListener("pointerleave", () => {
    if (!tip.matches(".tapped")) replace(tip);
    hover.removeAttribute("d");
  });
  picture.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.altKey || !drawn) return;
    event.preventDefault();
    choose(steps[clamp(chosen + KEYS[event.key], 0, steps.length - 1)].id);
  });
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(frame);

  const failedKey = key("failed", "Failed");
  const keys = [key("read", "Cache read"), key("written", "Cache write"), key("fresh", "Fresh"), failedKey];
  const aside = [keys, key("history", "Full history, estimated"), h("div.buttons", zoomOut, zoomIn)];
  return {
    node: card("Context per call", aside, frame, pan),
    /** @type {(all: Step[], index: number, mayPan?: boolean) => void} */
    show(all, index, mayPan) {
      [steps, chosen] = [all, index];
      const mustPan = mayPan && index >= 0 && !isInView();
      if (mustPan) first = index - count / 2;
      const step = steps[index];
      if (step && tip.matches(".tapped")) replace(tip, describe(step));
      picture.ariaValueMax = String(steps.at(-1)?.number);
      picture.ariaValueNow = String(step?.number ?? 1);
      picture.ariaValueText = step ? dotted(`Call ${step.number}`, step.failed ?? `${tokens(promptOf(step))} tokens`, step.cause) : null;
      failedKey.hidden = !steps.some(({ failed }) => failed);
      draw();
      if (mustPan) noteZoom();
    },
  };
}
