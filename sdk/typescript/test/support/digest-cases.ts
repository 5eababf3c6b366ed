/** Prints the digests of the cases in a JSON file, for tests/typescript/test_digests.py to compare. */

import { readFileSync } from "node:fs";
import { parseContainer } from "../../src/digests/canonical.ts";
import type { Ending } from "../../src/digests/digester.ts";
import { Digester, type Normalizer } from "../../src/index.ts";

interface Step {
  tool: string;
  arguments: unknown;
  result?: unknown;
  at?: number;
  error?: boolean | string;
  normalizer?: Normalizer;
}

interface Cases {
  key: string;
  normalizers: { key: string | null; tools: Record<string, Normalizer> }[];
  canonical: { json: string }[];
  signatures: Step[];
  steps: Step[];
  messages: { message: unknown }[];
}

const cases: Cases = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8"));
const { key } = cases;

function digest(step: Step) {
  const digester = new Digester({ key, tools: { [step.tool]: step.normalizer ?? {} } });
  const ending: Ending = typeof step.error === "string" ? { errorClass: step.error } : { failed: step.error };
  if ("result" in step) ending.result = step.result;
  const { normalizer: _, ...digests } = digester.finish(
    digester.begin(step.tool, step.arguments, step),
    ending,
  );
  return {
    signature: null,
    result: null,
    error_class: null,
    acknowledged: null,
    ...JSON.parse(JSON.stringify(digests)),
  };
}

console.log(
  JSON.stringify({
    normalizers: cases.normalizers.map(
      ({ key, tools }) => new Digester({ key: key ?? undefined, tools }).normalizer,
    ),
    canonical: cases.canonical.map(({ json }) =>
      new Digester({ key }).digest((parseContainer(`[${json}]`) as unknown[])[0]),
    ),
    signatures: cases.signatures.map((step) => digest(step).signature),
    steps: cases.steps.map(digest),
    replies: cases.messages.map(({ message }) => new Digester({ key }).reply(message) ?? null),
    inputs: cases.messages.map(({ message }) => new Digester({ key }).userInput(message) ?? null),
  }),
);
