"""Words and quotations, in scripts with spaces and without."""

from runvitals.digests.patterns import Pattern

WIDE = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Kana, Han and Hangul, where a name runs into the text around it."""

_WORD = Pattern(rf"[a-z0-9_\u00c0-\u1fff]+|[{WIDE}]")
QUOTED = Pattern(
    r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`']*[`'])"""
    r"|[\u2018\u201c\u201e\u00ab\u00bb\u300c][^\u2019\u201c\u201d\u00ab\u00bb\u300d]*"
    r"[\u2019\u201c\u201d\u00ab\u00bb\u300d]"
)


def words_in(text: str) -> list[str]:
    """In lower case and without punctuation. Each wide character is a word."""
    return _WORD.on(text).findall(text.lower())


def without_quotes(line: str) -> str:
    return QUOTED.on(line).sub("", line)
