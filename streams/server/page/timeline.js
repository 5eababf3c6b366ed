/** A run's actions: a chart in which a cycle shows as a repeating figure, and the same steps as a table. */

import { h } from "./dom.js";
import { pages, panel, shorten, table } from "./parts.js";
import { clockTime, counted, number } from "./words.js";

const SHORT_DIGEST = 10;
const MAX_LANES = 7;
// charts.css gives the lanes' names the same heights
const WIDE = { steps: 32, lanePx: 28, dotAt: 0.5, nameLength: 24 };
const NARROW = { steps: 12, lanePx: 40, dotAt: 0.65, nameLength: 40 };
const DIGITS_A_COLUMN = 2.2;
const TOP_PX = 22;
const PROGRESS_PX = 44;
const AXIS_PX = 20;

export function timelinePanel(run, isOnOlder) {
  const { total_steps, loop } = run;
  const isPresent = (step) =>
    loop?.state !== "over" && step.loop === loop?.first_step && step.task === run.steps.at(-1).task;
  const steps = run.steps.map((step) => ({ ...step, isPast: step.lap !== null && !isPresent(step) }));
  const title = loop ? describeLoop(loop) : counted(total_steps, "step");
  const foot = pages("steps_before", run.older_steps, isOnOlder, extent(run, isOnOlder));
  if (!steps.length) return panel("Timeline", loop && title, h("p.none.soft", "No actions on record."), foot);
  const [shown, more] = shorten("steps", steps.toReversed(), 6);
  const head = ["Step", "Time", "Call", "Evidence", "Cycle"].map((name) =>
    h(`th.${name.toLowerCase()}`, name),
  );
  const rows = shown.map(row);
  return panel("Timeline", title, stepChart(steps), table("table.steps", head, rows), more, foot);
}

function describeLoop({ rule, period, laps, repeats, starts, first_step, last_step, state, earlier }) {
  const shapes = {
    cycle: () => `a cycle of ${counted(period, "call")}, ${counted(laps, "lap")}`,
    stale: () => "a loop of answers already seen",
    reply: () => `the same reply ${counted(repeats, "time")}`,
    talk: () => `${counted(repeats, "turn")} of talk with no call`,
    restart: () => `${counted(starts, "start")} that got no further`,
  };
  const hasSteps = first_step && !["reply", "talk"].includes(rule);
  return [
    { over: "The loop is over: ", ended: "It ended in a loop: " }[state],
    shapes[rule]?.() ?? "a loop",
    hasSteps && `, from step ${number(first_step)}`,
    hasSteps && state !== "stands" && ` to ${number(last_step)}`,
    earlier > 0 && `; ${counted(earlier, "other")} before it`,
  ];
}

function extent({ steps, total_steps, older_steps, cut }, isOnOlder) {
  if (cut && older_steps === null) {
    return cut.at
      ? ["History is cut at ", clockTime(cut.at), ": earlier events are not shown."]
      : "History is cut: none of its events is kept.";
  }
  if (!steps.length || (older_steps === null && !isOnOlder)) return null;
  return `Steps ${number(steps[0].step)} to ${number(steps.at(-1).step)} of ${number(total_steps)}`;
}

function row(step) {
  const notes = [
    step.task > 0 && step.step === 1 && "began afresh",
    step.attempt > 1 && `attempt ${step.attempt}`,
    step.batch !== null && `batch ${step.batch}`,
  ].map((note) => note && h("span.tag", note));
  return h(
    `tr.${step.lap ? "in-cycle" : ""}.${step.isPast ? "past" : ""}`,
    { "data-key": step.position },
    h("td.step", number(step.step)),
    h("td.time", clockTime(step.at)),
    h("td.call", h("strong", step.tool), digest(step.signature), notes),
    h("td.evidence", evidence(step)),
    h("td.cycle", step.lap && [step.letter && h("span.letter", step.letter), ` lap ${step.lap}`]),
  );
}

function evidence({ basis, evidence, is_new, error_class }) {
  const error = error_class && h("span.failed", error_class);
  if (basis === "error_class") return error;
  if (!basis) return h("span.soft", "none");
  return [
    h(is_new ? "span.new" : "span.soft", `${is_new ? "new" : "same"} ${basis}`),
    error || digest(evidence),
  ];
}

function digest(value) {
  return value && h("code.wide-only", { title: value }, value.slice(0, SHORT_DIGEST));
}

/** A lane for each tool and a dot for each step, over a bar that rises only with new evidence. */
function stepChart(allSteps) {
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
  const names = lanes.map((tool) => h("li", { title: tool }, tellingName(tool, lanes, room.nameLength)));
  const layers = [
    laps(steps, scale),
    lanes.map((tool) => line("lane", 0, scale.y(tool), "100%", scale.y(tool))),
    links(steps, scale),
    steps.map((step, column) => dot(step, scale.x(column + 0.5), scale.y(step.tool))),
    progress(steps, scale),
    axis(steps, scale),
  ].map((layer) => h("g", layer));
  return h(
    "figure.chart",
    h("ul.lanes", { "aria-hidden": "true" }, names, h("li.progress.soft", "progress")),
    h("svg", { width: "100%", height: scale.floor + AXIS_PX, role: "img", "aria-label": label }, layers),
    h("figcaption.row", legend(steps)),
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
  const byLap = Map.groupBy(inCycle, ({ task, loop, lap }) => `${task} ${loop} ${lap}`);
  const lapLengths = [...byLap.values()].map(({ length }) => length);
  return [...byLap.values()].map(({ 0: { lap, isPast, column }, length }) => {
    // Where a number is wider than its lap, only every few laps get one.
    const [digits, room] = [String(lap).length, length * DIGITS_A_COLUMN];
    const isNamed =
      lap % Math.ceil((digits + 1) / room) === 0 && (length === Math.max(...lapLengths) || digits < room);
    const name = isNamed && (room >= digits + 5 && columns > 12 ? `lap ${lap}` : lap);
    return h(
      `g.${isPast ? "past" : ""}`,
      h(`rect.lap.${lap % 2 ? "odd" : ""}`, { x: x(column), width: x(length), height: floor }),
      h("text.lap-name", { x: x(column + length / 2), y: 14 }, name),
    );
  });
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

function dot(step, cx, cy) {
  const { letter } = step;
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
    const height = 3 + ((PROGRESS_PX - 19) * reached) / total;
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
    ([kind, meaning]) => kinds.has(kind) && h(`span.key.soft.${kind}.${tone}`, meaning),
  );
}
