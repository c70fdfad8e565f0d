"""Follows a native program's #include lines on disk, so that the cache sees an edited header."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from manycore import hal

# Lines under a false #if count too, which can only cause a needless build.
_INCLUDE = re.compile(
    rb"""^[ \t]*#[ \t]*(?:include(?:_next)?|import|embed)\b[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)?""", re.M
)
_PROBE = re.compile(rb"""__has_include\s*\(\s*(?:"([^"\n]+)"|<([^>\n]+)>)""")
_COMMENT = re.compile(rb"/\*[^\n]{0,200}?\*/")
_FOLDER_OPTIONS = ("--include-path", "-isystem", "-iquote", "-idirafter", "-I")
_FILE_OPTIONS = ("--pre-include", "-include")


def _values(options: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    for option, following in zip(options, [*options[1:], ""], strict=False):
        for name in names:
            if option.startswith(name):
                yield option.removeprefix(name).lstrip("= ") or following
                break


def _named(text: bytes) -> Iterator[str | None]:
    """Yields the headers that a text names, and None for each that a macro names."""
    text = text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\\\n", b"")
    text = _COMMENT.sub(b" ", text)
    for quoted, bracketed in [*_INCLUDE.findall(text), *_PROBE.findall(text)]:
        yield (quoted or bracketed).decode(errors="surrogateescape") or None


def on_disk(source: hal.Source) -> list[bytes] | None:
    """The name and content of each file that the program may include, or None if that can't be told."""
    if isinstance(source.text, bytes):
        return []
    folders = [Path(folder) for folder in _values(source.options, _FOLDER_OPTIONS)]
    texts = [text.encode(errors="surrogateescape") for text in (source.text, *source.includes.values())]
    pending = [(name, Path()) for text in texts for name in _named(text)]
    pending += [(name, Path()) for name in _values(source.options, _FILE_OPTIONS)]
    found: list[bytes] = []
    seen: set[Path] = set()
    while pending:
        name, beside = pending.pop()
        if name is None:
            return None
        for path in [folder / name for folder in (beside, *folders, Path())]:
            try:
                if not path.is_file() or path.resolve() in seen:
                    continue
                content = path.read_bytes()
            except (OSError, ValueError):  # the compiler will say what is wrong
                continue
            seen.add(path.resolve())
            found += [str(path).encode(errors="surrogateescape"), content]
            pending += [(inner, path.parent) for inner in _named(content)]
    return found
