"""The command `manycore`, which is also `python -m manycore`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import manycore as mc
from manycore.cli import check


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="manycore", description=mc.__doc__)
    parser.add_argument("--version", action="version", version=f"manycore {mc.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    info = commands.add_parser("info", help="show the back ends, devices, features and libraries that are here")
    info.add_argument("--json", action="store_true", help="print it as JSON")
    demo = commands.add_parser("demo", help="render a picture, and show the speed beside NumPy's")
    demo.add_argument("-o", "--output", type=Path, default=Path("manycore-demo.png"), help="default: %(default)s")
    check.add_arguments(commands.add_parser("check", help="run the conformance suite on a device"))
    cache = commands.add_parser("cache", help="show or clear the disk cache")
    cache.add_argument("action", nargs="?", choices=["clear"])
    return parser


def _cache(action: str | None) -> None:
    stored = mc.cache.info()
    if action == "clear":
        mc.cache.clear()
    lead = "Removed " if action == "clear" else ""
    print(f"{lead}{stored.entries} entries, {stored.bytes:,} bytes, in {mc.settings.cache_dir or 'no folder'}")


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    try:
        if given.command == "check":
            return check.run(given.device, given.patterns, given.huge, given.list)
        if given.command == "info":
            print(json.dumps(mc.info(), indent=2) if given.json else mc.info())
        elif given.command == "cache":
            _cache(given.action)
        else:
            from manycore.cli import demo

            demo.run(given.output)
    except mc.Error as error:
        print(f"manycore: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
