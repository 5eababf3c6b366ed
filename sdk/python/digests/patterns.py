"""Patterns that cost nothing until they are used, for a hook's process lives only milliseconds."""

import re
from functools import cache


class Pattern:
    def __init__(self, source: str) -> None:
        self._source = source

    def search(self, text: str) -> re.Match[str] | None:
        return self.on(text).search(text)

    def on(self, text: str) -> re.Pattern[str]:
        """Compiled for use on `text`."""
        return _compiled(self._source, text.isascii())


@cache
def _compiled(source: str, for_ascii: bool) -> re.Pattern[str]:
    # A range of another script is compiled one character at a time, and ASCII text has none of them.
    return re.compile(re.sub(r"-\\u[0-9a-f]{4}", "", source) if for_ascii else source, re.ASCII)
