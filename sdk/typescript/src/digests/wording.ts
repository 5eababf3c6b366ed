/** What programs say when they find nothing, or have done as they were told. */

import type { Output } from "./output.ts";
import { anyOf } from "./text.ts";
import { withoutQuotes } from "./words.ts";

const NOTHING_FOUND = /^(?:found )?(?:no|0|nothing) (?:\w+ ){0,2}(?:match(?:es)?|results?|found)\b/;
const NUMBER = / \(?\d/;
const SUCCESS = anyOf(
  /\b(?:success(?:ful(?:ly)?)?|succeeded|ok|done|completed?|created|updated|edited|modified|saved|written)\b/,
  /\b(?:wrote|added|inserted|deleted|removed|sent|logged|recorded|applied|queued|stored|accepted|noted)\b/,
  /\b(?:acknowledged|appended|replaced|moved|copied|renamed|posted|published|uploaded|submitted)\b/,
  /\b(?:archived|marked|scheduled|filled|indexed|imported|delivered|assigned|rows? affected|204 no content)\b/,
  /\b(?:guardad[oa]|salv[oa]|enregistrée?)(?!\w)/,
  /\b(?:clicked|pressed|scrolled|typed|erfolgreich|gespeichert|con éxito|correctamente|sucesso|succès)\b/,
  /успешно|готово|сохран[её]н|成功|已完成|已保存|完了|保存しました|성공|완료|저장되었/,
);
const NOT_YET = /\b(?:not|nothing|please|must|nicht|não|sem|sans|pas|no se)\b|[未不]|не /;
const NO_OUTPUT = /(?:no|any|without) output/;

/** A line with another number in it may be a count that rises. */
export function saysNothingFound({ lines: [first = "", ...others] }: Output): boolean {
  if (others.length > 0 || !NOTHING_FOUND.test(first)) return false;
  return !NUMBER.test(withoutQuotes(first.replace(NOTHING_FOUND, "")));
}

export function isSilent({ isShort, lines: [first] }: Output): boolean {
  return isShort && (first === undefined || NO_OUTPUT.test(first));
}

/** A first line that reports success; or lone words, one of which does. */
export function saysDone({ lines }: Output): boolean {
  return (lines.some((line) => line.includes(" ")) ? lines.slice(0, 1) : lines).some(reportsSuccess);
}

export function isOneWord({ lines }: Output): boolean {
  return lines.length === 1 && !lines[0]?.includes(" ");
}

/** `You must be logged in` does not. */
function reportsSuccess(line: string): boolean {
  const said = line.search(SUCCESS);
  return said >= 0 && !NOT_YET.test(withoutQuotes(line.slice(0, said)));
}
