"""Why a call failed, the same for every failure of its kind. Arguments come as canonical JSON."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from runvitals.digests.noise import COMMAND_FIELDS
from runvitals.digests.output import (
    QUOTED,
    SHORT,
    SPACE,
    WIDE,
    Output,
    Pattern,
    says_done,
    strings_in,
    without_quotes,
    words_in,
)

_FAILURE_IN = {
    "English": "errors?|exceptions?|failed|failure|fatal|cannot|can't|could not|couldn't|unable to|invalid"
    "|denied|refused|forbidden|unauthori[sz]ed|unavailable|unexpected|unrecognized|timed out"
    "|too many requests|rate limit|no such|no module|does not exist"
    "|bad gateway|(?:gateway|request) time-?out|connection reset"
    r"|not (?:found|allowed|permitted|supported|recognized)|usage(?<=^usage)(?=:(?! ?\d))",
    "Spanish": "fall[oó]|no se (?:pudo|puede|encontró|encuentra|reconoce|ha podido)|no existe|denegad[oa]"
    "|no (?:encontrad|válid|autorizad)[oa]|inválid[oa]|rechazad[oa]|no disponible|excepción",
    "Portuguese": "erro|falha|falhou|não (?:foi possível|existe|é reconhecido|(?:foi )?encontrad[oa])"
    "|negad[oa]|recusad[oa]|indisponível|exceção|inexistente",
    "French": "erreur|échec|échoué|impossible d[e']|introuvable|refusée?|invalide|n'existe pas|non trouvée?"
    "|n['\u2019]est pas reconnue?|indisponible|aucun fichier ou",
    "German": "fehler|fehlgeschlagen|nicht (?:gefunden|verfügbar|erreichbar|möglich|erlaubt)|verweigert"
    "|konnte nicht|existiert nicht|ungültig(?:e[rs]?)?|zeitüberschreitung",
    "Russian": "ошибка|сбой|не (?:удалось|уда[её]тся|найден[аоы]?|существует)|невозможно|отказано"
    "|запрещ[её]н|недоступ(?:ен|на|но)|нет такого|не является внутренней",
}
_WIDE_FAILURE_IN = {
    "Chinese": "错误|錯誤|出错|失败|异常|无法|無法|找不到|未找到|不存在|拒绝|无效|超时|权限不足"
    "|没有那个文件|不是内部或外部命令|权限不够",
    "Japanese": "エラー|失敗|例外|できません|見つかりません|存在しません|拒否|無効|タイムアウト"
    "|認識されていません|ディレクトリはありません|許可がありません",
    "Korean": "오류|에러|실패|수 없|존재하지 않|거부|잘못된|시간 초과|디렉[터토]리가 없|내부 또는 외부 명령",
}
_FAILURE = Pattern(
    rf"(?:{'|'.join(_FAILURE_IN.values())})(?![\w\u00c0-\u1fff])|{'|'.join(_WIDE_FAILURE_IN.values())}"
)
_DONE = "(?:created|saved|sent|updated|added|filed|posted|uploaded|deleted)"
_OF_ERRORS = "(?:error|exception|failure) (?:report|log|page|handler|template|ticket)s?"
_NO_FAILURE = Pattern(
    r"\b(?:no|without|sin|ningún|sem|nenhuma?|sans|aucune?|ohne|keine?) (?:\w+ )?"
    r"(?:err[oe]|exception|fail|fall|falh|échec|fehler)"
    r"|(?:没有|无|未)(?:发现|任何){0,2}(?:错误|异常|失败)|(?:エラー|失敗)[はが]?(?:なし|ありません)"
    r"|(?:오류|에러|실패)[가는]? ?없|ошиб(?:ок|ки) не (?:найден|обнаружен)"
    r"|(?:错误|エラー|오류|에러)[:= ]{0,3}0(?![\dx])"
    r"|\b\d{1,9} (?:failed|errors|failures?|fehler|fehlgeschlagen|falhou|échec|ошибка)(?!\w)"  # a tally
    r"|\b[01] err[oe]|(?:errors|failures|failed)[:=] ?\d|fehler: 0\b"
    r"|\d ?[个件개] ?[の]?(?:错误|失败|エラー|失敗|오류|실패)|(?:失败|失敗|실패)[:= ]{0,3}\d"
    r"|error(?: rate|[ :=]{1,3}\d+\.\d)"  # a measurement
    rf"|^(?!.* but )(?:successfully |the )?(?:{_DONE} (?:\w+ ){{0,2}}{_OF_ERRORS}"
    rf"|{_OF_ERRORS} (?:was |has been )?{_DONE})"
    r"|(?:tasa|taxa|taux) d[e'] ?err|(?:错误|失败|エラー)率|오류율"
    r"|^(?:[^ :]*:)?\d+[:\t|\u2192]",  # a numbered line, shown from a file
)
_LABEL = Pattern(
    r"(?:[\w.]*(?:error|exception|fatal|\.\w*timeout)|erro|erreur|fehler|ошибка|错误|エラー|오류)"
    r" ?(?:[:\uff1a]|$)"
)
_COLON = Pattern(r": |\uff1a")
_GAP = Pattern(rf"[ \u00a0\u3000-\u3002\uff01-\uff0c]|(?<=[{WIDE}])(?=[!-~])|(?<=[!-~])(?=[{WIDE}])")
_PARTICULAR = re.compile(r"[0-9/\\_.=@#]")
_ID = re.compile(r"(?:[^0-9]*[0-9]){3}")
_NOT_FOUND = Pattern(
    r"not ?found|no such|does(?: not|n't) exist|enoent|no(?<!\wno) \w+ with "
    r"|unknown (?!error|exception|failure)\w|c(?:ould not|ouldn't|annot|an't) find|unable to find"
    r"|no (?:\w+ ){1,3}found|找不到|未找到|不存在|見つかりません"
    r"|introuvable|nicht gefunden|encontrad|не найден"
)
_STATUS_404 = Pattern(r"(?:^|http|status|code|error)\W{0,4}404\b")
_TOOL_IS_MISSING = Pattern(
    r"(?:command|module|host) ?not ?found|no such host|\benotfound"
    r"|(?:unknown|find) (?:command|module|host|tool)"
)
_OVER_20_WORDS = Pattern(r"(?:[^ \t\r\n]+[ \t\r\n]+){20}[^ \t\r\n]")
_LEAD_WORDS = 10
_CAUSE_LENGTH = 80
_MESSAGE_LENGTH = 2000
_SEARCH = re.compile(r"(?:^|[|&;\n]) {0,8}(?:find|grep|rg|ls|which|locate) ([^|&;\n]*)$")
_WRITES = re.compile(r"(?<!2)>|-delete|-exec")
_TELLING_LINE = 12
_LINES_COMPARED = 8
_PHRASES = 64
_CHARACTERS_READ = 20_000


def worded_cause(output: Output, arguments: str, failed: bool) -> str | None:
    """The cause, if a line has known words of failure. A last line needs a label: it may be mere advice."""
    if not output.lines:
        return None
    first, last = output.lines[0], output.lines[-1]
    cause_in = _recent_cause_in if len(arguments) <= SHORT else _cause_in
    cause = cause_in(first, arguments)
    if (
        cause is not None
        and not failed
        and says_done(output)
        and not _FAILURE.search(_without_supplied(first, arguments))
    ):
        cause = None  # `Created ticket 4: Login failed` only repeats what the call supplied.
    return cause_in(last, arguments) if cause is None and (failed or _LABEL.on(last).match(last)) else cause


def unworded_cause(text: str, arguments: str) -> str:
    """For a failure in any language. Its numbers stay, since they may be a tally that is improving."""
    return text if len(text) > _MESSAGE_LENGTH else _without_supplied(text, arguments)


def is_not_found(failure: str) -> bool:
    """Whether it is an answer about the thing asked for. `failure` is in lower case."""
    is_said = _NOT_FOUND.search(failure) or ("404" in failure and _STATUS_404.search(failure))
    return bool(is_said) and not _TOOL_IS_MISSING.search(failure)


def is_detailed(text: str) -> bool:
    return bool(_OVER_20_WORDS.on(text).match(text))


def _cause_in(line: str, arguments: str) -> str | None:
    if not _FAILURE.search(line) or _NO_FAILURE.search(line):
        return None
    # `sh: make: command not found` has the same cause as `sh: cc: command not found`.
    clauses = [_general_words(clause) for clause in _COLON.on(line).split(without_quotes(line))]
    for number, words in enumerate(clauses):
        if _FAILURE.search(" ".join(words[:_LEAD_WORDS]) + ":"):
            said = _without_supplied(" ".join(" ".join(clause) for clause in clauses[number:]), arguments)
            names = _not_supplied(
                [name for name in QUOTED.on(line).findall(line) if not _ID.match(name)], arguments
            )
            return " ".join([said[:_CAUSE_LENGTH], *words_in(" ".join(names))])
    return None


_recent_cause_in = lru_cache(maxsize=64)(_cause_in)  # A loop fails in the same words again and again.


def _general_words(clause: str) -> list[str]:
    words = (word.strip(".,:;!?()[]") for word in _GAP.on(clause).split(clause))
    return [w for w in words if w and (w.endswith(("error", "exception")) or not _PARTICULAR.search(w))]


def is_search_command(arguments: str) -> bool:
    """A shell search that prints nothing has found nothing, while most commands are silent on success."""
    if len(arguments) > SHORT or " " not in arguments:
        return False
    searches = (
        _SEARCH.search(without_quotes(text).strip(SPACE)) for text in strings_in(json.loads(arguments))
    )
    return any(search and not _WRITES.search(search[1]) for search in searches)


def is_echoed(arguments: str, result: str) -> bool:
    """Whether the result shows most of the last lines that the call wrote, as an editor's does."""
    if "\\n" not in arguments:
        return False
    texts = (text for text in strings_in(json.loads(arguments)) if "\n" in text)
    lines = (line.strip(SPACE) for text in texts for line in text.split("\n"))
    telling = [line[:SHORT] for line in lines if len(line) >= _TELLING_LINE][-_LINES_COMPARED:]
    shown = sum(line in result for line in telling)
    return shown >= 2 and 2 * shown > len(telling)


def _without_supplied(text: str, arguments: str) -> str:
    """The words of `text`, less those that only repeat an argument."""
    phrases = (" ".join(words_in(phrase)) for phrase in islice(_phrases(json.loads(arguments)), _PHRASES))
    left = f" {' '.join(words_in(text))} "
    for phrase in sorted(filter(None, phrases), key=len, reverse=True):
        left = left.replace(f" {phrase} ", " ")
    return left.strip(" ")


def _not_supplied(names: list[str], arguments: str) -> list[str]:
    """The names that share no word with the arguments. Unknown arguments may have held any of them."""
    if not names or arguments == "null":
        return []
    supplied = set(words_in(" ".join(strings_in(json.loads(arguments)))[:_CHARACTERS_READ]))
    return [name for name in names if supplied.isdisjoint(words_in(name))]


def _phrases(value: Any, is_command: bool = False) -> Iterator[str]:
    """Prose counts only as a whole, since any message may share a word with it."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _phrases(member, name in COMMAND_FIELDS)
    elif isinstance(value, list):
        for member in value:
            yield from _phrases(member, is_command)
    elif isinstance(value, str) and len(value) <= SHORT:
        yield from value.split(" ") if is_command else [value]
    elif type(value) is int and abs(value) < 2**53:
        yield str(value)
