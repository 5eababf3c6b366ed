/** A run's actions: a chart in which a cycle shows as a repeating figure, and the same steps as a table. */

import { h } from "./dom.js";
import { pages, panel } from "./parts.js";
import { stepChart } from "./step-chart.js";
import { clockTime, counted, number } from "./words.js";

const SHORT_DIGEST = 10;

export function timelinePanel(run, shorten, isOnOlder) {
  const { total_steps, loop } = run;
  const isPresent = (step) =>
    loop?.state !== "over" && step.loop === loop?.first_step && step.task === run.steps.at(-1).task;
  const steps = run.steps.map((step) => ({ ...step, isPast: step.lap !== null && !isPresent(step) }));
  const title = loop ? describeLoop(loop) : counted(total_steps, "step");
  const foot = pages("steps_before", run.older_steps, isOnOlder, extent(run, isOnOlder));
  if (!steps.length) return panel("Timeline", loop && title, h("p.none", "No actions on record."), foot);
  const letterOf = lettering(steps);
  const [shown, more] = shorten("steps", steps.toReversed(), 6);
  const head = ["Step", "Time", "Call", "Evidence", "Cycle"].map((title) =>
    h(`th.${title.toLowerCase()}`, title),
  );
  return panel(
    "Timeline",
    title,
    stepChart(steps, letterOf),
    h(
      "table.steps",
      h("thead", h("tr", head)),
      h(
        "tbody",
        shown.map((step) => row(step, letterOf(step))),
      ),
    ),
    more,
    foot,
  );
}

function describeLoop({ rule, period, laps, repeats, starts, first_step, last_step, state, earlier }) {
  const shapes = {
    cycle: () => `a cycle of ${counted(period, "call")}, ${counted(laps, "lap")}`,
    stale: () => "a loop of answers already seen",
    reply: () => `the same reply ${counted(repeats, "time")}`,
    restart: () => `${counted(starts, "start")} that got no further`,
  };
  const hasSteps = first_step && rule !== "reply";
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

/** Within each cycle, a letter for each of its calls. */
function lettering(steps) {
  const cycleOf = (step) => `${step.task} ${step.loop}`;
  const calls = new Map(
    [...Map.groupBy(steps, cycleOf)].map(([cycle, members]) => [
      cycle,
      [...new Set(members.map((step) => step.signature))],
    ]),
  );
  return (step) =>
    step.lap && String.fromCharCode(65 + (calls.get(cycleOf(step)).indexOf(step.signature) % 26));
}

function row(step, letter) {
  const notes = [
    step.task > 0 && step.step === 1 && "began afresh",
    step.attempt > 1 && `attempt ${step.attempt}`,
    step.batch !== null && `batch ${step.batch}`,
  ];
  return h(
    `tr.${step.lap ? "in-cycle" : ""}.${step.isPast ? "past" : ""}`,
    { "data-key": step.position },
    h("td.step", number(step.step)),
    h("td.time", clockTime(step.at)),
    h(
      "td.call",
      h("strong", step.tool),
      digest(step.signature),
      notes.map((note) => note && h("span.tag", note)),
    ),
    h("td.evidence", evidence(step)),
    h("td.cycle", letter && [h("span.letter", letter), ` lap ${step.lap}`]),
  );
}

function evidence({ basis, evidence, is_new, error_class }) {
  const error = error_class && h("span.failed", error_class);
  if (basis === "error_class") return error;
  if (!basis) return h("span.old", "none");
  return [
    h(is_new ? "span.new" : "span.old", `${is_new ? "new" : "same"} ${basis}`),
    error || digest(evidence),
  ];
}

function digest(value) {
  return value && h("code.wide-only", { title: value }, value.slice(0, SHORT_DIGEST));
}
