"""Where a file with a relative name may be, now that the working folder may have changed."""

from __future__ import annotations

import os
from contextlib import suppress

_folders: dict[str, None] = {os.environ.get("PWD", ""): None}  # where the shell started this process


def note_working_folder() -> None:
    with suppress(OSError):  # it may have been deleted
        _folders[os.getcwd()] = None


def paths_of(file: str) -> list[str]:
    """The likeliest first."""
    return list(dict.fromkeys([file, *(os.path.join(folder, file) for folder in reversed(list(_folders)))]))


note_working_folder()
