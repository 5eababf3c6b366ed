/** Words and quotations, in scripts with spaces and without. */

import { anyOf } from "./text.ts";

/** Kana, Han and Hangul, where a name runs into the text around it. */
export const WIDE = "\\u3040-\\u30ff\\u3400-\\u9fff\\uac00-\\ud7af";

const WORD = new RegExp(`[a-z0-9_\\u00c0-\\u1fff]+|[${WIDE}]`, "g");
export const QUOTED = anyOf(
  /(?<!\w)(?:"[^"]*"|'[^']*'|`[^`']*[`'])/,
  /[\u2018\u201c\u201e\u00ab\u00bb\u300c][^\u2019\u201c\u201d\u00ab\u00bb\u300d]*[\u2019\u201c\u201d\u00ab\u00bb\u300d]/,
);

/** In lower case and without punctuation. Each wide character is a word. */
export function wordsIn(text: string): string[] {
  return text.toLowerCase().match(WORD) ?? [];
}

export function withoutQuotes(line: string): string {
  return line.replace(QUOTED, "");
}
