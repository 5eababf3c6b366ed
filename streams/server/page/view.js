/** What all views share. Each method named in a `data-action` handles that control. */

import * as dialogs from "./dialogs.js";
import { h } from "./dom.js";
import { isAlarm } from "./parts.js";
import { number } from "./words.js";

export class View {
  /** The answer of `load` for the present address, or null until there is one. */
  data = null;
  #expanded = new Set();

  /** The runs and the incidents that are drawn. */
  runs() {
    return [];
  }

  incidents() {
    return [];
  }

  isExpanded(name) {
    return this.#expanded.has(name);
  }

  expand({ name }) {
    if (!this.#expanded.delete(name)) this.#expanded.add(name);
  }

  toggle(name, text, kind = "expand") {
    const attributes = {
      "data-action": "expand",
      "data-key": name,
      name,
      "aria-expanded": `${this.isExpanded(name)}`,
    };
    return h(`button.plain.${kind}`, attributes, text);
  }

  /** The first `limit` of a long list, and the button that shows the rest. */
  shorten = (name, items, limit) => {
    if (items.length <= limit + 2) return [items, null];
    if (this.isExpanded(name)) return [items, this.toggle(name, "Show fewer")];
    return [items.slice(0, limit), this.toggle(name, `Show ${number(items.length)} ${name}`)];
  };

  asOf() {
    return this.data.as_of;
  }

  resolveRun({ dataset: { run: runId, check, subject } }) {
    const run = this.runs().find((one) => one.run_id === runId);
    const alarms = run.verdicts.filter(
      (one) => isAlarm(one) && (!check || (one.check === check && one.subject === (subject ?? null))),
    );
    if (!alarms.length) return false;
    const named = alarms
      .slice(0, 3)
      .map((one) => (one.subject ? `${one.verdict} of ${one.subject}` : one.verdict));
    const more = check ? 0 : run.open_verdicts - named.length;
    const what = `${named.join(", ")}${more ? ` and ${number(more)} more` : ""} in ${runId}`;
    return dialogs.resolve(what, { runs: [runId], check, subject, as_of: this.asOf() });
  }

  muteRun({ dataset: { run } }) {
    return dialogs.mute(run, { runs: [run] });
  }

  unmuteRun({ dataset: { run } }) {
    return dialogs.unmute({ runs: [run] });
  }

  resolveIncident({ dataset: { incident } }) {
    return dialogs.resolve(this.#nameOf(incident), { incidents: [incident], as_of: this.asOf() });
  }

  muteIncident({ dataset: { incident } }) {
    return dialogs.mute(this.#nameOf(incident), { incidents: [incident] });
  }

  unmuteIncident({ dataset: { incident } }) {
    return dialogs.unmute({ incidents: [incident] });
  }

  #nameOf(id) {
    const { verdict, group } = this.incidents().find((one) => one.id === id);
    return `${verdict} of ${group}`;
  }
}
