"""Lets NVRTC read headers that were saved with a byte order mark, which it takes for a stray token."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

_COMPLAINT = re.compile(r"^(.+)\(1\): error: unrecognized token", re.MULTILINE)
_FOLDER_OPTION = re.compile(r"(-I[= ]?|--include-path=)(.+)", re.DOTALL)


class Mirror:
    """The file system again, as links, with clean copies in place of some files. Its includes resolve as before."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.is_used = False

    def mend(self, log: str) -> bool:
        """Copies the files whose marks the log complains of, and tells whether there was a new one."""
        mended = False
        for name in set(_COMPLAINT.findall(log)):
            path = Path(os.path.abspath(name.removeprefix(str(self.root))))
            copy = self._place(path)
            is_copied = copy.resolve() == copy and copy.is_file()
            if not is_copied and path.is_file() and (content := path.read_bytes()).startswith(codecs.BOM_UTF8):
                for folder in reversed(path.parents):
                    self._open_up(folder)
                copy.unlink()
                copy.write_bytes(content.removeprefix(codecs.BOM_UTF8))
                self.is_used = mended = True
        return mended

    def options(self, given: Sequence[str]) -> list[str]:
        def redirect(option: str) -> str:
            found = _FOLDER_OPTION.fullmatch(option)
            return f"-I{self._place(Path(os.path.abspath(found[2])))}" if found and self.is_used else option

        return [redirect(option) for option in given]

    def _place(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)

    def _open_up(self, folder: Path) -> None:
        """Turns the link to a folder into a folder of links."""
        place = self._place(folder)
        if place.is_symlink():
            place.unlink()
        if not place.exists():
            place.mkdir()
            for entry in folder.iterdir():
                (place / entry.name).symlink_to(entry)


@contextlib.contextmanager
def mirror() -> Iterator[Mirror]:
    with TemporaryDirectory(prefix="manycore-") as folder:
        yield Mirror(Path(folder).resolve() / "mirror")
