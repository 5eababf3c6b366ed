/** The digests count in code points and know four spaces. JavaScript's own string methods do neither. */

/** Characters. A status message fits in this; what is longer is data. */
export const SHORT = 300;

const SPACE = " \t\r\n";

export function strip(text: string, characters = SPACE): string {
  let start = 0;
  let end = text.length;
  while (start < end && characters.includes(text.charAt(start))) start++;
  while (end > start && characters.includes(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

/** Exact up to `most`. Past that it is only known to be greater, so a long text costs no more. */
export function length(text: string, most = SHORT): number {
  return [...text.slice(0, 2 * most + 2)].length;
}

export function shortened(text: string, most = SHORT): string {
  return text.length <= most ? text : [...text.slice(0, 2 * most)].slice(0, most).join("");
}

/** It is global, for `replace`. Search with `contains`, which keeps no position between calls. */
export function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map((pattern) => pattern.source).join("|"), "gsu");
}

export function contains(text: string, pattern: RegExp): boolean {
  return text.search(pattern) >= 0;
}
