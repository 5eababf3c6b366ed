"""Ready-made outcome checks, which look at the destination itself."""

import codecs
import hashlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from email.message import Message
from functools import partial
from http import HTTPStatus
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import ClassVar
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

import orjson

from runvitals.client.run import current_run
from runvitals.client.values import Moment, as_number
from runvitals.errors import RunvitalsError

CHUNK_BYTES = 1 << 16
MAX_JSON_BYTES = 64 << 20

_ZIP = (b"PK\x03\x04",)
_FIRST_BYTES = {
    "pdf": (b"%PDF-",),
    "png": (b"\x89PNG\r\n\x1a\n",),
    "jpeg": (b"\xff\xd8\xff",),
    "gif": (b"GIF87a", b"GIF89a"),
    "gzip": (b"\x1f\x8b",),
    "parquet": (b"PAR1",),
    **dict.fromkeys(("zip", "docx", "xlsx", "pptx"), _ZIP),
}
_SPELLINGS = {"jpg": "jpeg", "gz": "gzip", "txt": "text", "plain": "text", "csv": "text"}


@dataclass(frozen=True, kw_only=True)
class _ContentCheck:
    min_bytes: int = 1
    max_bytes: int | None = None
    type: str | None = None
    """Told by the content, never by a name or a header."""
    sha256: str | None = None

    _source: ClassVar[str] = "destination"

    def _fits(self, chunks: Iterable[bytes]) -> bool:
        """It reads no more than it must."""
        kind = self._kind()
        max_bytes = math.inf if self.max_bytes is None else self.max_bytes
        keep_bytes = MAX_JSON_BYTES if kind == "json" else CHUNK_BYTES
        reads_all = self.sha256 or self.max_bytes is not None or kind == "json"
        size, head, digest = 0, bytearray(), hashlib.sha256()
        for chunk in chunks:
            size += len(chunk)
            head += chunk[: keep_bytes - len(head)]
            digest.update(chunk)
            if size > max_bytes or (not reads_all and size >= max(self.min_bytes, keep_bytes)):
                break
        if kind == "json" and size > MAX_JSON_BYTES:
            raise RunvitalsError(
                f"JSON over {MAX_JSON_BYTES >> 20} MiB is not checked; check its size or hash"
            )
        hash_fits = self.sha256 is None or digest.hexdigest() == self.sha256.strip().lower()
        return self.min_bytes <= size <= max_bytes and hash_fits and _is_of_kind(bytes(head), kind)

    def _kind(self) -> str | None:
        if self.type is None:
            return None
        kind = self.type.strip().lower().rpartition("/")[2].lstrip(".")
        kinds = [*_FIRST_BYTES, "json", "text"]
        if _SPELLINGS.get(kind, kind) not in kinds:
            raise RunvitalsError(f"an outcome check's type must be one of {', '.join(kinds)}")
        return _SPELLINGS.get(kind, kind)


@dataclass(frozen=True)
class FileCheck(_ContentCheck):
    """Called, it says whether the file is there, fits, and is no earlier run's.

    With no `newer_than`, it must have been made or changed since the run began.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    newer_than: Moment | None = None

    def __call__(self) -> bool:
        run = current_run()
        since = run._began_at if run and self.newer_than is None else as_number(self.newer_than) or 0
        version = self._version()
        # File times come from a coarser clock, which may be this far behind.
        return version is not None and version[0] + 0.02 >= since and self._content_fits()

    def _from_now(self) -> Callable[[], bool]:
        """For a run that begins. Unlike a time, this also knows an old file that is moved into place."""
        if self.newer_than is not None:
            return self
        before = self._version()
        return lambda: self._version() not in (None, before) and self._content_fits()

    def _version(self) -> tuple[float, int, int] | None:
        path = Path(self.path).expanduser()
        found = path.stat() if path.is_file() else None
        return found and (found.st_mtime, found.st_size, found.st_ino)

    def _content_fits(self) -> bool:
        with Path(self.path).expanduser().open("rb") as file:
            return self._fits(iter(partial(file.read, CHUNK_BYTES), b""))


@dataclass(frozen=True)
class UrlCheck(_ContentCheck):
    """Called, it says whether a GET finds content that fits. Any error but 404 or 410 is raised."""

    url: str = field(repr=False)
    _: KW_ONLY
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout_s: float = 10

    def __call__(self) -> bool:
        if not self.url.lower().startswith(("http://", "https://")):
            raise RunvitalsError("an outcome check's URL must begin with http:// or https://")
        request = Request(self.url)
        for name, value in self.headers.items():
            request.add_unredirected_header(name, value)  # A redirect may lead to another host.
        give_up_at = time.monotonic() + self.timeout_s
        try:
            with urlopen(request, timeout=self.timeout_s) as response:
                chunks = _chunks_until(response.read1, give_up_at)
                head = next(chunks, b"")
                if _is_elsewhere(self.url, response.url) and self._may_be_a_login(response.headers, head):
                    return False
                return self._fits(chain([head], chunks))
        except HTTPError as error:
            error.close()
            if error.code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                return False
            raise RunvitalsError(f"the URL answered {error.code}") from None

    def _may_be_a_login(self, headers: Message, head: bytes) -> bool:
        """A redirect may also lead to a download, which shows by its hash, its type or its first bytes."""
        if self.sha256 or headers.get_content_disposition() == "attachment":
            return False
        if "html" in headers.get_content_type() or head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] == b"<":
            return self._kind() in (None, "text")
        is_a_file = any(map(head.startswith, _FIRST_BYTES.values())) or not _is_of_kind(head, "text")
        return self.type is None and not is_a_file


def _is_elsewhere(asked: str, reached: str) -> bool:
    """A move to HTTPS, to a mirror or to a trailing slash keeps the name that was asked for."""
    first, last = (
        PurePosixPath(unquote(parts.path)).name or str(parts.hostname).removeprefix("www.")
        for parts in map(urlsplit, (asked, reached))
    )
    return first != last


def _chunks_until(read: Callable[[int], bytes], give_up_at: float) -> Iterator[bytes]:
    while chunk := read(CHUNK_BYTES):
        yield chunk
        if time.monotonic() > give_up_at:
            raise TimeoutError


def _is_of_kind(head: bytes, kind: str | None) -> bool:
    try:
        if kind == "json":
            orjson.loads(head.removeprefix(codecs.BOM_UTF8))
        elif kind == "text":
            return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(head)
    except ValueError:
        return False
    return kind not in _FIRST_BYTES or head.startswith(_FIRST_BYTES[kind])
