"""What programs say when they find nothing, or have done as they were told."""

from runvitals.digests.output import Output
from runvitals.digests.patterns import Pattern
from runvitals.digests.words import without_quotes

_NOTHING_FOUND = Pattern(r"(?:found )?(?:no|0|nothing) (?:\w+ ){0,2}(?:match(?:es)?|results?|found)\b")
_NUMBER = Pattern(r" \(?\d")
_SUCCESS = Pattern(
    r"\b(?:success(?:ful(?:ly)?)?|succeeded|ok|done|completed?|created|updated|edited|modified|saved|written"
    r"|wrote|added|inserted|deleted|removed|sent|logged|recorded|applied|queued|stored|accepted|noted"
    r"|acknowledged|appended|replaced|moved|copied|renamed|posted|published|uploaded|submitted"
    r"|archived|marked|scheduled|filled|indexed|imported|delivered|assigned|rows? affected|204 no content"
    r"|guardad[oa]|salv[oa]|enregistrée?"
    r"|clicked|pressed|scrolled|typed|erfolgreich|gespeichert|con éxito|correctamente|sucesso|succès)(?!\w)"
    r"|успешно|готово|сохран[её]н|成功|已完成|已保存|完了|保存しました|성공|완료|저장되었"
)
_NOT_YET = Pattern(r"\b(?:not|nothing|please|must|nicht|não|sem|sans|pas|no se)\b|[未不]|не ")
_NO_OUTPUT = Pattern(r"(?:no|any|without) output")


def says_nothing_found(output: Output) -> bool:
    """A line with another number in it may be a count that rises."""
    if len(output.lines) != 1 or not (said := _NOTHING_FOUND.on(output.lines[0]).match(output.lines[0])):
        return False
    return not _NUMBER.search(without_quotes(output.lines[0][said.end() :]))


def is_silent(output: Output) -> bool:
    return output.is_short and (not output.lines or bool(_NO_OUTPUT.search(output.lines[0])))


def says_done(output: Output) -> bool:
    """A first line that reports success; or lone words, one of which does."""
    lines = output.lines
    return any(map(_reports_success, lines[:1] if any(" " in line for line in lines) else lines))


def is_one_word(output: Output) -> bool:
    return len(output.lines) == 1 and " " not in output.lines[0]


def _reports_success(line: str) -> bool:
    """`You must be logged in` does not."""
    said = _SUCCESS.search(line)
    return said is not None and not _NOT_YET.search(without_quotes(line[: said.start()]))
