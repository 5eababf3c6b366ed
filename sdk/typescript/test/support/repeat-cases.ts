/** Prints what a guard would hold before each event in a JSON file, for tests/typescript/test_guard.py. */

import { readFileSync } from "node:fs";
import { Adds } from "../../src/ai-sdk/adds.ts";

const held = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8")).map((events: never[]) => {
  const adds = new Adds();
  return events.map((event) => {
    const { type, tool, signature, access } = event;
    const repeat = adds.wouldRepeat(tool ?? "", signature, access);
    if (type === "user_input") adds.hearAPerson();
    else adds.note(type, event);
    return repeat ?? null;
  });
});
console.log(JSON.stringify(held));
