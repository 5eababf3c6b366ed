/** Offers the smallest change of policy that would have prevented a false alarm. */

import { post } from "./api.js";
import { h, render } from "./dom.js";
import { counted, sentence } from "./words.js";

const MOST_ASKED = 100;
const TITLE = "What would have prevented it";

/** For a record of a run's or an incident's history. */
export function remedyButton({ run_id, check, group, evidence }) {
  const value = JSON.stringify(group ? { incidents: [`${check}:${group}`] } : { runs: [run_id], check });
  return evidence.feedback === "false_alarm" && h("button", { "data-action": "remedy", value }, `${TITLE}?`);
}

export async function offerRemedy({ runs, incidents, check }) {
  if (!runs && !incidents) return;
  const content = h("div", { role: "status" }, h("p", "Trying other policies on stored history…"));
  const footer = h("footer", h("button", { "data-action": "cancel" }, "Close"));
  const dialog = h("dialog.remedy", { "aria-label": TITLE }, h("h2", TITLE), content, footer);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  try {
    const asked = { runs: runs?.slice(0, MOST_ASKED), incidents: incidents?.slice(0, MOST_ASKED), check };
    const answer = await post("remedies", asked);
    const isCut = (runs ?? incidents).length > MOST_ASKED;
    render(content, findings(answer), isCut && h("p", `Only the first ${MOST_ASKED} were looked at.`));
    if (answer.policy) content.append(...offer(answer, footer));
  } catch (error) {
    render(content, h("p.error", `${sentence(error.message)}.`));
  }
}

function findings({ found }) {
  if (!found.length)
    return h("p", "Its events are not all kept here, or are too many. Try runvitals calibrate.");
  return found.map(({ title, advice, loses_real }) =>
    h(
      `section.${loses_real ? "critical" : "info"}`,
      h("h3", title),
      advice.map((text) => h("p", text)),
    ),
  );
}

function offer({ policy, from, runs }, footer) {
  const text = h("textarea", { readonly: true, rows: 8, wrap: "off", "aria-label": "The changed policy" });
  text.value = policy;
  const save = h("button.primary", "Save as remedied.toml");
  save.onclick = () => {
    // A link that is in no document escapes the page's own handling of links.
    const href = URL.createObjectURL(new Blob([policy], { type: "application/toml" }));
    h("a", { href, download: "remedied.toml" }).click();
    URL.revokeObjectURL(href);
  };
  footer.append(save);
  const url = new URL(".", location.href).href.slice(0, -1);
  return [
    h(
      "p",
      `This is the policy in force, ${from}, so changed. It was tried on ${counted(runs, "stored run")}.`,
    ),
    text,
    h("p", "Nothing changes until you run ", h("code", `runvitals policy apply remedied.toml --url ${url}`)),
  ];
}
