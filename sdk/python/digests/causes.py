"""Why a call failed, in a form that is the same for every failure of its kind."""

import re

from runvitals.digests.arguments import not_supplied, without_supplied
from runvitals.digests.output import Output
from runvitals.digests.patterns import Pattern
from runvitals.digests.words import QUOTED, WIDE, without_quotes, words_in

_FAILURE_IN = {
    "English": "errors?|exceptions?|failed|failure|fatal|cannot|can't|could not|couldn't|unable to|invalid"
    "|denied|refused|forbidden|unauthori[sz]ed|unavailable|unexpected|unrecognized|timed out"
    "|too many requests|rate limit|no such|no module|does not exist"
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
    r"|(?:tasa|taxa|taux) d[e'] ?err|(?:错误|失败|エラー)率|오류율"
    r"|^(?:[^ :]*:)?\d+[:\t|\u2192]",  # a numbered line, shown from a file
)
_LABEL = Pattern(
    r"(?:[\w.]*(?:error|exception|fatal)|erro|erreur|fehler|ошибка|错误|エラー|오류) ?(?:[:\uff1a]|$)"
)
_COLON = Pattern(r": |\uff1a")
_GAP = Pattern(rf"[ \u00a0\u3000-\u3002\uff01-\uff0c]|(?<=[{WIDE}])(?=[!-~])|(?<=[!-~])(?=[{WIDE}])")
_PARTICULAR = re.compile(r"[0-9/\\_.=@#]")
_ID = re.compile(r"(?:[^0-9]*[0-9]){3}")
_LEAD_WORDS = 10
_CAUSE_LENGTH = 80
_MESSAGE_LENGTH = 2000


def worded_cause(output: Output, arguments: str, failed: bool) -> str | None:
    """The cause, if a line has known words of failure. A last line needs a label: it may be mere advice."""
    if not output.lines:
        return None
    first, last = output.lines[0], output.lines[-1]
    cause = _cause_in(first, arguments)
    return _cause_in(last, arguments) if cause is None and (failed or _LABEL.on(last).match(last)) else cause


def unworded_cause(text: str, arguments: str) -> str:
    """For a failure in any language. Its numbers stay, since they may be a tally that is improving."""
    return text if len(text) > _MESSAGE_LENGTH else without_supplied(text, arguments)


def _cause_in(line: str, arguments: str) -> str | None:
    if not _FAILURE.search(line) or _NO_FAILURE.search(line):
        return None
    # `sh: make: command not found` has the same cause as `sh: cc: command not found`.
    clauses = [_general_words(clause) for clause in _COLON.on(line).split(without_quotes(line))]
    for number, words in enumerate(clauses):
        if _FAILURE.search(" ".join(words[:_LEAD_WORDS]) + ":"):
            said = without_supplied(" ".join(" ".join(clause) for clause in clauses[number:]), arguments)
            names = not_supplied(
                [name for name in QUOTED.on(line).findall(line) if not _ID.match(name)], arguments
            )
            return " ".join([said[:_CAUSE_LENGTH], *words_in(" ".join(names))])
    return None


def _general_words(clause: str) -> list[str]:
    words = (word.strip(".,:;!?()[]") for word in _GAP.on(clause).split(clause))
    return [w for w in words if w and (w.endswith(("error", "exception")) or not _PARTICULAR.search(w))]
