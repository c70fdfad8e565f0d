"""Tells apart the binaries of different builds of manycore."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os

from manycore.version import VERSION


@functools.cache
def own_fingerprint() -> str:
    """Of manycore's version, and of all its code that a binary comes from or is called by."""
    compiler = os.path.dirname(__file__)
    digest, backends = hashlib.sha256(VERSION.encode()), os.path.join(os.path.dirname(compiler), "backends")
    for folder, _, names in sorted(itertools.chain(os.walk(compiler), os.walk(backends))):
        for name in sorted(name for name in names if name.endswith((".py", ".h"))):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()
