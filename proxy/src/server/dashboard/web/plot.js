// Draws calls as stacked columns. Where calls outnumber pixels, a column is the mean of its answered calls.
import { svg } from "./dom.js";
import { grouped, tokens } from "./words.js";
/** @import { Step } from "./types.js" */

const [LEFT, TOP, AXIS, LANE] = [48, 10, 24, 20];
const [NARROWEST, WIDEST] = [2, 36];
/** The history can be a hundred times the context. Beyond this many times, its line leaves the chart. */
const HEADROOM = 4;
/** How far from a mark a finger may land, in pixels. */
const REACH = 16;
const LAYERS = /** @type {const} */ (["read", "written", "fresh"]);
/** @type {{ kind: string, has: (step: Step) => unknown, shape: string }[]} */
const LANES = [
  { kind: "breaks", has: (step) => step.cause, shape: "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0" },
  { kind: "cuts", has: (step) => step.cut, shape: "m0-5l5 5l-5 5l-5-5z" },
  { kind: "pauses", has: (step) => step.pause, shape: "m-3.5-4h2.5v8h-2.5zm4.5 0h2.5v8h-2.5z" },
  { kind: "failed", has: (step) => step.failed, shape: "m-4-4l8 8m0-8l-8 8" },
];

/** @param {Step} step */
export const promptOf = (step) => (step.read ?? 0) + (step.written ?? 0) + (step.fresh ?? 0);

/**
 * 1, 2 or 5 times a power of ten, and no less than `least`.
 * @param {number} least
 */
function roundUp(least) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return unit * ([1, 2, 5].find((factor) => unit * factor >= least) ?? 10);
}

/** @type {(steps: Step[], count: number) => (Record<"read" | "written" | "fresh" | "history", number> & { hasFailed: boolean })[]} */
function means(steps, count) {
  return Array.from({ length: count }, (_, column) => {
    const all = steps.slice(Math.ceil((column * steps.length) / count), Math.ceil(((column + 1) * steps.length) / count));
    const own = all.filter((step) => !step.failed);
    /** @param {"read" | "written" | "fresh" | "history"} field */
    const mean = (field) => own.reduce((sum, step) => sum + (step[field] ?? 0), 0) / (own.length || 1);
    return { read: mean("read"), written: mean("written"), fresh: mean("fresh"), history: mean("history"), hasFailed: own.length === 0 };
  });
}

/**
 * @param {Step[]} steps At least one.
 * @param {number} width
 */
export function plot(steps, width) {
  const floor = TOP + (width < 600 ? 190 : 270);
  const span = Math.min(width - LEFT - 6, steps.length * WIDEST);
  const columns = means(steps, Math.max(Math.min(steps.length, Math.floor(span / NARROWEST)), 1));
  const slot = span / columns.length;
  const tallest = Math.max(1, ...columns.map(({ read, written, fresh }) => read + written + fresh));
  const longest = Math.max(...columns.map((column) => column.history));
  const top = Math.max(tallest, Math.min(longest, tallest * HEADROOM)) * 1.04;
  /** @param {number} count */
  const y = (count) => floor - (Math.min(count, top) / top) * (floor - TOP);
  /** @param {number} index */
  const x = (index) => LEFT + ((index + 0.5) * span) / steps.length;
  /** @param {number} lane */
  const laneY = (lane) => floor + AXIS + (lane + 0.5) * LANE;

  function grid() {
    const [up, along] = [roundUp(top / 5), roundUp(steps.length / (span / 70))];
    const levels = Array.from({ length: Math.floor(top / up) + 1 }, (_, level) => level * up);
    /** @type {(step: Step, index: number) => boolean} */
    const isTick = (step, index) => step.number % along === 0 && x(index) < width - 20;
    return [
      svg("path.grid", { d: levels.map((level) => `M${LEFT} ${y(level)}H${width}`).join("") }),
      levels.map((level) => svg("text.left", { x: LEFT - 8, y: y(level) }, tokens(level))),
      steps.map((step, index) => isTick(step, index) && svg("text", { x: x(index), y: floor + 13 }, grouped(step.number))),
    ];
  }

  function stacks() {
    const bar = slot >= 6 ? slot * 0.82 : slot;
    const bases = columns.map(() => 0);
    return LAYERS.map((layer) => {
      const bars = columns.map((column, index) => {
        const [low, high] = [y(bases[index]), y((bases[index] += column[layer]))];
        return `M${LEFT + index * slot + (slot - bar) / 2} ${low}V${high}h${bar}V${low}z`;
      });
      return svg(`path.layer.${layer}`, { d: bars.join("") });
    });
  }

  /** A column without an answered call fills the height, so that it cannot pass for a small prompt. */
  function failures() {
    const bars = columns.map(({ hasFailed }, index) => (hasFailed ? `M${LEFT + index * slot} ${floor}V${TOP}h${slot}V${floor}z` : ""));
    return svg("path.outage", { d: bars.join("") });
  }

  function history() {
    const points = columns.map((column, index) => ({ ...column, at: `${LEFT + (index + 0.5) * slot} ${y(column.history)}` }));
    const known = points.filter((point) => point.history > 0);
    const isInside = (/** @type {number} */ index) => index >= 0 && known[index].history <= top;
    const line = known.map(({ at }, index) => (index > 0 && (isInside(index - 1) || isInside(index)) ? "L" : "M") + at);
    const beyond = `the history reaches ${tokens(longest)} ↑`;
    return {
      area: known.length > 0 && svg("path.kept-out", { d: `M${known.map(({ at }) => at).join("L")}V${floor}H${LEFT + slot / 2}z` }),
      line: [svg("path.history", { d: line.join("") }), longest > top && svg("text.left", { x: width - 12, y: TOP + 12 }, beyond)],
    };
  }

  const shownLanes = LANES.filter(({ kind, has }) => kind !== "failed" || steps.some(has));
  const marked = shownLanes.map(({ has }) => steps.flatMap((step, index) => (has(step) ? [index] : [])));
  const lanes = shownLanes.map(({ kind, shape }, lane) => {
    const isCrowded = marked[lane].length > span / 10;
    const places = new Set(marked[lane].map((index) => Math.round(x(index))));
    const marks = [...places].map((place) => `M${place} ${laneY(lane)}${isCrowded ? "m-.5-5h1v10h-1z" : shape}`);
    return [
      svg("text.left", { x: LEFT - 8, y: laneY(lane) }, kind),
      svg("path.grid", { d: `M${LEFT} ${laneY(lane)}H${width}` }),
      svg(`path.${kind}`, { d: marks.join("") }),
    ];
  });

  const [{ area, line }, height] = [history(), floor + AXIS + lanes.length * LANE];
  return {
    height,
    x,
    shapes: [grid(), area, stacks(), failures(), line, lanes],
    /** @param {number} index */
    cursor: (index) => `M${x(index)} ${TOP}V${floor}m0 ${AXIS}V${height}`,
    /**
     * The call at a point. In a lane, the nearest mark within reach wins.
     * @type {(left: number, down: number) => number}
     */
    indexAt(left, down) {
      const away = (/** @type {number} */ index) => Math.abs(x(index) - left);
      const near = marked[Math.floor((down - floor - AXIS) / LANE)]?.filter((index) => away(index) <= REACH);
      const under = Math.min(Math.max(Math.floor(((left - LEFT) / span) * steps.length), 0), steps.length - 1);
      return near?.toSorted((a, b) => away(a) - away(b))[0] ?? under;
    },
  };
}
