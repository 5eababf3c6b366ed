/** A lane for each tool and a dot for each step, over a bar that rises only with new evidence. */

import { h } from "./dom.js";
import { number } from "./words.js";

const MAX_LANES = 7;
// charts.css gives the lanes' names the same heights
const WIDE = { steps: 32, lanePx: 28, dotAt: 0.5, nameLength: 24 };
const NARROW = { steps: 12, lanePx: 40, dotAt: 0.65, nameLength: 40 };
const TOP_PX = 22;
const PROGRESS_PX = 44;
const AXIS_PX = 20;

export function stepChart(allSteps, letterOf) {
  const room = matchMedia("(width < 720px)").matches ? NARROW : WIDE;
  const steps = allSteps.slice(-room.steps);
  const lanes = lanesOf(steps);
  const columns = Math.max(steps.length, 12);
  const scale = {
    x: (column) => `${(100 * column) / columns}%`,
    y: (tool) => TOP_PX + room.lanePx * ((lanes.includes(tool) ? lanes.indexOf(tool) : 0) + room.dotAt),
    floor: TOP_PX + room.lanePx * lanes.length + PROGRESS_PX,
    columns,
  };
  const label = `Steps ${steps[0].step} to ${steps.at(-1).step}, by tool. The table below lists them.`;
  return h(
    "figure.chart",
    h(
      "ul.lanes",
      { "aria-hidden": "true" },
      lanes.map((tool) => h("li", { title: tool }, tellingName(tool, lanes, room.nameLength))),
      h("li.progress", "progress"),
    ),
    h(
      "svg",
      { width: "100%", height: scale.floor + AXIS_PX, role: "img", "aria-label": label },
      h("g", laps(steps, scale)),
      h(
        "g",
        lanes.map((tool) => line("lane", 0, scale.y(tool), "100%", scale.y(tool))),
      ),
      h("g", links(steps, scale)),
      h(
        "g",
        steps.map((step, column) => dot(step, letterOf(step), scale.x(column + 0.5), scale.y(step.tool))),
      ),
      h("g", progress(steps, scale)),
      h("g", axis(steps, scale)),
    ),
    h("figcaption", legend(steps)),
  );
}

/** In order of first use. Past the limit, the tools that were used longest ago share the first lane. */
function lanesOf(steps) {
  const used = steps.map((step) => step.tool);
  const tools = [...new Set(used)];
  if (tools.length <= MAX_LANES) return tools;
  const latest = [...new Set(used.toReversed())].slice(0, MAX_LANES - 1);
  return ["other tools", ...tools.filter((tool) => latest.includes(tool))];
}

/** Long names often differ only late, so the part that another shares is what gives way. */
function tellingName(name, names, length) {
  const sharedWith = (other) => [...name, null].findIndex((letter, place) => letter !== [...other][place]);
  const shared = Math.max(0, ...names.filter((other) => other !== name).map(sharedWith));
  const letters = [...name];
  const head = Math.floor(length / 4);
  const from = Math.min(shared - 4, letters.length - (length - head - 1));
  return from > head + 1 ? `${letters.slice(0, head).join("")}…${letters.slice(from).join("")}` : name;
}

function line(kind, x1, y1, x2, y2) {
  return h(`line.${kind}`, { x1, y1, x2, y2 });
}

function laps(steps, { x, floor, columns }) {
  const inCycle = steps.map((step, column) => ({ ...step, column })).filter(({ lap }) => lap);
  return [...Map.groupBy(inCycle, ({ task, loop, lap }) => `${task} ${loop} ${lap}`).values()].map(
    (members) => {
      const { lap, isPast } = members[0];
      const [start, width] = [members[0].column, members.length];
      const name = width / columns > 0.08 && columns > 12 ? `lap ${lap}` : lap;
      return h(
        `g.${isPast ? "past" : ""}`,
        h(`rect.lap.${lap % 2 ? "odd" : ""}`, { x: x(start), width: x(width), height: floor }),
        h("text.lap-name", { x: x(start + width / 2), y: 14 }, name),
      );
    },
  );
}

function links(steps, { x, y }) {
  return steps.slice(1).map((step, column) => {
    const before = steps[column];
    const kind = step.lap && before.lap ? `link.in-cycle.${step.isPast ? "past" : ""}` : "link";
    return line(kind, x(column + 0.5), y(before.tool), x(column + 1.5), y(step.tool));
  });
}

function kindOf(step) {
  if (step.lap) return "in-cycle";
  if (step.error_class) return "failed";
  return step.is_new ? "new" : "old";
}

function dot(step, letter, cx, cy) {
  return h(
    `g.dot.${kindOf(step)}.${step.isPast ? "past" : ""}`,
    h("title", `Step ${step.step}: ${step.tool}${step.error_class ? `, ${step.error_class}` : ""}`),
    step.error_class && !letter
      ? h("rect", { x: cx, y: cy, width: 10, height: 10, rx: 1, transform: "translate(-5 -5)" })
      : h("circle", { cx, cy, r: letter ? 8 : 5 }),
    letter && h("text", { x: cx, y: cy }, letter),
  );
}

function progress(steps, { x, floor }) {
  const total = steps.filter((step) => step.is_new).length || 1;
  let reached = 0;
  return steps.map((step, column) => {
    reached += step.is_new;
    const height = 3 + ((PROGRESS_PX - 13) * reached) / total;
    const shape = { x: x(column + 0.12), width: x(0.76), y: floor - height, height, rx: 1.5 };
    return h(`rect.bar.${step.is_new ? "new" : "old"}`, shape);
  });
}

function axis(steps, { x, floor }) {
  const every = steps.length > 12 || steps[0].step > 90 ? 5 : 1;
  return steps.map(
    ({ step }, column) =>
      step % every === 0 && h("text.tick", { x: x(column + 0.5), y: floor + 14 }, number(step)),
  );
}

function legend(steps) {
  const meanings = { new: "new evidence", old: "nothing new", failed: "error", "in-cycle": "in the cycle" };
  const kinds = new Set(steps.map(kindOf));
  const tone = steps.some((step) => step.lap && !step.isPast) ? "" : "past";
  return Object.entries(meanings).map(
    ([kind, meaning]) => kinds.has(kind) && h(`span.key.${kind}.${tone}`, meaning),
  );
}
