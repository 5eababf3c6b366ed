/** Why a call failed, the same for every failure of its kind. Arguments come as canonical JSON. */

import { COMMAND_FIELDS } from "./noise.ts";
import {
  anyOf,
  contains,
  fieldsOf,
  length,
  type Output,
  QUOTED,
  SHORT,
  saysDone,
  shortened,
  stringsIn,
  strip,
  WIDE,
  withoutQuotes,
  wordsIn,
} from "./output.ts";

const FAILURE_IN = {
  English: [
    /errors?|exceptions?|failed|failure|fatal|cannot|can't|could not|couldn't|unable to|invalid/,
    /denied|refused|forbidden|unauthori[sz]ed|unavailable|unexpected|unrecognized|timed out/,
    /too many requests|rate limit|no such|no module|does not exist/,
    /bad gateway|(?:gateway|request) time-?out|connection reset/,
    /not (?:found|allowed|permitted|supported|recognized)|usage(?<=^usage)(?=:(?! ?\d))/,
  ],
  Spanish: [
    /fall[oó]|no se (?:pudo|puede|encontró|encuentra|reconoce|ha podido)|no existe|denegad[oa]/,
    /no (?:encontrad|válid|autorizad)[oa]|inválid[oa]|rechazad[oa]|no disponible|excepción/,
  ],
  Portuguese: [
    /erro|falha|falhou|não (?:foi possível|existe|é reconhecido|(?:foi )?encontrad[oa])|negad[oa]/,
    /recusad[oa]|indisponível|exceção|inexistente/,
  ],
  French: [
    /erreur|échec|échoué|impossible d[e']|introuvable|refusée?|invalide|n'existe pas|non trouvée?/,
    /n['\u2019]est pas reconnue?|indisponible|aucun fichier ou/,
  ],
  German: [
    /fehler|fehlgeschlagen|nicht (?:gefunden|verfügbar|erreichbar|möglich|erlaubt)|verweigert/,
    /konnte nicht|existiert nicht|ungültig(?:e[rs]?)?|zeitüberschreitung/,
  ],
  Russian: [
    /ошибка|сбой|не (?:удалось|уда[её]тся|найден[аоы]?|существует)|невозможно|отказано|запрещ[её]н/,
    /недоступ(?:ен|на|но)|нет такого|не является внутренней/,
  ],
};
const WIDE_FAILURE_IN = {
  Chinese: [
    /错误|錯誤|出错|失败|异常|无法|無法|找不到|未找到|不存在|拒绝|无效|超时|权限不足/,
    /没有那个文件|不是内部或外部命令|权限不够/,
  ],
  Japanese: [
    /エラー|失敗|例外|できません|見つかりません|存在しません|拒否|無効|タイムアウト/,
    /認識されていません|ディレクトリはありません|許可がありません/,
  ],
  Korean: [/오류|에러|실패|수 없|존재하지 않|거부|잘못된|시간 초과|디렉[터토]리가 없|내부 또는 외부 명령/],
};
const FAILURE = anyOf(
  new RegExp(`(?:${anyOf(...Object.values(FAILURE_IN).flat()).source})(?![\\w\\u00c0-\\u1fff])`),
  ...Object.values(WIDE_FAILURE_IN).flat(),
);
const DONE = "(?:created|saved|sent|updated|added|filed|posted|uploaded|deleted)";
const OF_ERRORS = "(?:error|exception|failure) (?:report|log|page|handler|template|ticket)s?";
const NO_FAILURE = anyOf(
  /\b(?:no|without|sin|ningún|sem|nenhuma?|sans|aucune?|ohne|keine?) (?:\w+ )?(?:err[oe]|exception|fail|fall|falh|échec|fehler)/,
  /(?:没有|无|未)(?:发现|任何){0,2}(?:错误|异常|失败)|(?:エラー|失敗)[はが]?(?:なし|ありません)/,
  /(?:오류|에러|실패)[가는]? ?없|ошиб(?:ок|ки) не (?:найден|обнаружен)/,
  /(?:错误|エラー|오류|에러)[:= ]{0,3}0(?![\dx])/,
  /\b\d{1,9} (?:failed|errors|failures?|fehler|fehlgeschlagen|falhou|échec|ошибка)(?!\w)/, // a tally
  /\b[01] err[oe]|(?:errors|failures|failed)[:=] ?\d|fehler: 0\b/,
  /\d ?[个件개] ?[の]?(?:错误|失败|エラー|失敗|오류|실패)|(?:失败|失敗|실패)[:= ]{0,3}\d/,
  /error(?: rate|[ :=]{1,3}\d+\.\d)/, // a measurement
  new RegExp(
    `^(?!.* but )(?:successfully |the )?(?:${DONE} (?:\\w+ ){0,2}${OF_ERRORS}|${OF_ERRORS} (?:was |has been )?${DONE})`,
  ),
  /(?:tasa|taxa|taux) d[e'] ?err|(?:错误|失败|エラー)率|오류율/,
  /^(?:[^ :]*:)?\d+[:\t|\u2192]/, // a numbered line, shown from a file
);
const LABEL =
  /^(?:[\w.]*(?:error|exception|fatal|\.\w*timeout)|erro|erreur|fehler|ошибка|错误|エラー|오류) ?(?:[:\uff1a]|$)/;
const COLON = /: |\uff1a/;
const GAP = new RegExp(
  `[ \\u00a0\\u3000-\\u3002\\uff01-\\uff0c]|(?<=[${WIDE}])(?=[!-~])|(?<=[!-~])(?=[${WIDE}])`,
);
const PARTICULAR = /[0-9/\\_.=@#]/;
const ID = /^(?:[^0-9]*[0-9]){3}/;
const NOT_FOUND = anyOf(
  /not ?found|no such|does(?: not|n't) exist|(?:^|http|status|code|error)\W{0,4}404\b|enoent/,
  /\bno \w+ with |unknown (?!error|exception|failure)\w|(?:could not|couldn't|cannot|can't|unable to) find/,
  /no (?:\w+ ){1,3}found|找不到|未找到|不存在|見つかりません|introuvable|nicht gefunden|encontrad|не найден/,
);
const TOOL_IS_MISSING =
  /(?:command|module|host) ?not ?found|no such host|\benotfound|(?:unknown|find) (?:command|module|host|tool)/;
const OVER_20_WORDS = /^(?:[^ \t\r\n]+[ \t\r\n]+){20}[^ \t\r\n]/;
const LEAD_WORDS = 10;
const CAUSE_LENGTH = 80;
const MESSAGE_LENGTH = 2000;

const SEARCH = /(?:^|[|&;\n]) {0,8}(?:find|grep|rg|ls|which|locate) ([^|&;\n]*)$/;
const WRITES = /(?<!2)>|-delete|-exec/;
const TELLING_LINE = 12;
const LINES_COMPARED = 8;
const PHRASES = 64;
const CHARACTERS_READ = 20_000;

/** The cause, if a line has known words of failure. A last line needs a label: it may be mere advice. */
export function wordedCause(output: Output, input: string, failed: boolean): string | undefined {
  const [first = "", last = ""] = [output.lines[0], output.lines.at(-1)];
  // `Created ticket 4: Login failed` only repeats what the call supplied.
  const isEcho = !failed && saysDone(output) && !contains(withoutSupplied(first, input), FAILURE);
  return (
    (isEcho ? undefined : causeIn(first, input)) ??
    (failed || LABEL.test(last) ? causeIn(last, input) : undefined)
  );
}

/** For a failure in any language. Its numbers stay, since they may be a tally that is improving. */
export function unwordedCause(text: string, input: string): string {
  return length(text, MESSAGE_LENGTH) > MESSAGE_LENGTH ? text : withoutSupplied(text, input);
}

/** Whether it is an answer about the thing asked for. `failure` is in lower case. */
export function isNotFound(failure: string): boolean {
  return contains(failure, NOT_FOUND) && !TOOL_IS_MISSING.test(failure);
}

export function isDetailed(text: string): boolean {
  return OVER_20_WORDS.test(text);
}

function causeIn(line: string, input: string): string | undefined {
  if (!contains(line, FAILURE) || contains(line, NO_FAILURE)) return undefined;
  // `sh: make: command not found` has the same cause as `sh: cc: command not found`.
  const clauses = withoutQuotes(line).split(COLON).map(generalWords);
  const lead = clauses.findIndex((words) => contains(`${words.slice(0, LEAD_WORDS).join(" ")}:`, FAILURE));
  if (lead < 0) return undefined;
  const said = withoutSupplied(clauses.slice(lead).flat().join(" "), input);
  const names = (line.match(QUOTED) ?? []).filter((name) => !ID.test(name));
  return [said.slice(0, CAUSE_LENGTH), ...notSupplied(names, input).flatMap(wordsIn)].join(" ");
}

function generalWords(clause: string): string[] {
  const words = clause.split(GAP).map((word) => strip(word, ".,:;!?()[]"));
  return words.filter((word) => word && (/(?:error|exception)$/.test(word) || !PARTICULAR.test(word)));
}

/** A shell search that prints nothing has found nothing, while most commands are silent on success. */
export function isSearchCommand(input: string): boolean {
  if (length(input) > SHORT) return false;
  return stringsIn(JSON.parse(input)).some((text) => {
    const operands = SEARCH.exec(strip(withoutQuotes(text)))?.[1];
    return operands !== undefined && !WRITES.test(operands);
  });
}

/** Whether the result shows most of the last lines that the call wrote, as an editor's does. */
export function isEchoed(input: string, result: string): boolean {
  if (!input.includes("\\n")) return false;
  const texts = stringsIn(JSON.parse(input)).filter((text) => text.includes("\n"));
  const lines = texts.flatMap((text) => text.split("\n")).map((line) => strip(line));
  const telling = lines.filter((line) => length(line) >= TELLING_LINE).slice(-LINES_COMPARED);
  const shown = telling.filter((line) => result.includes(shortened(line))).length;
  return shown >= 2 && 2 * shown > telling.length;
}

/** The words of `text`, less those that only repeat an argument. */
function withoutSupplied(text: string, input: string): string {
  const supplied = phrases(JSON.parse(input)).slice(0, PHRASES);
  const spelt = supplied.map((phrase) => wordsIn(phrase).join(" ")).filter(Boolean);
  let left = ` ${wordsIn(text).join(" ")} `;
  for (const phrase of spelt.sort((a, b) => b.length - a.length)) left = left.replaceAll(` ${phrase} `, " ");
  return strip(left);
}

/** The names that share no word with the arguments. Unknown arguments may have held any of them. */
function notSupplied(names: string[], input: string): string[] {
  if (names.length === 0 || input === "null") return [];
  const supplied = new Set(wordsIn(shortened(stringsIn(JSON.parse(input)).join(" "), CHARACTERS_READ)));
  return names.filter((name) => !wordsIn(name).some((word) => supplied.has(word)));
}

/** Prose counts only as a whole, since any message may share a word with it. */
function phrases(value: unknown, isCommand = false): string[] {
  if (typeof value === "string") return length(value) > SHORT ? [] : isCommand ? value.split(" ") : [value];
  if (Number.isSafeInteger(value)) return [String(value)];
  if (Array.isArray(value)) return value.flatMap((member) => phrases(member, isCommand));
  const fields = fieldsOf(value);
  return Object.keys(fields)
    .sort()
    .flatMap((name) => phrases(fields[name], COMMAND_FIELDS.includes(name)));
}
