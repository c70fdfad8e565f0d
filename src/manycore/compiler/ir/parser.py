"""Reads what `printer` writes. The text has no names, positions or messages, so placeholders stand for those."""

from __future__ import annotations

import re

import numpy as np

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.nodes import (
    Attribute,
    Block,
    Buffer,
    Const,
    Construct,
    Exit,
    If,
    Loop,
    Op,
    Program,
    Region,
    Value,
)
from manycore.compiler.ir.sites import Position, Site
from manycore.compiler.ir.types import BOOL, Type

_HEAD = re.compile(r"program of (\d+) words, rank (\d)(?:, group \((\d+), (\d+), (\d+)\))?")
_BUFFER = re.compile(
    r"(?P<name>buffer\d+): (?P<space>global|shared|local) (?P<type>\w+), unit (?P<unit>\d+), "
    r"(?:word (?P<word>\d+), ndim (?P<ndim>\d+)|(?P<length>\d+) long)(?P<axes>(?:, axis \d+ of \d+)*)(?P<cell>, cell)?"
)
_CONSTRUCT = re.compile(
    r"(?P<name>@\d+) (?:(?P<block>block|phase)|if (?P<condition>[^,\s]+)(?:, rarely (?P<rarely>True|False))?"
    r"|loop \((?P<parameters>.*?)\) from \((?P<initial>.*?)\)(?:, (?P<counter>%\d+: \w+) below (?P<count>\S+))?)"
    r"(?: -> (?P<results>.*))?"
)
_OP = re.compile(r"(?:(%\d+: \w+) = )?(\w+)(?: \[(\w+)\])?(?: (?!relaxed$)(.*?))?( relaxed)?")
_EXIT = re.compile(r"exit (@\d+) ?(.*)")
_NOWHERE = Position("<ir>", 0, "", 0, 0, "")


class ParseError(ValueError):
    pass


def parse(text: str) -> Program:
    """Blank lines, and those that start with `#`, are skipped."""
    parser = _Parser(text)
    try:
        return parser.program()
    except (KeyError, ValueError) as error:
        number, _, line = parser.current
        problem = f"{error} is not defined" if isinstance(error, KeyError) else error
        raise ParseError(f"line {number}: {problem}\n  {line}") from None


class _Parser:
    def __init__(self, text: str) -> None:
        # Each is a line's number, indent and text. The next is last.
        self.lines = [
            (number, len(line) - len(line.lstrip()), line.strip())
            for number, line in enumerate(text.splitlines(), 1)
            if line.strip() and not line.lstrip().startswith("#")
        ][::-1]
        self.current = (1, 0, "")
        self.values: dict[str, Value] = {}
        self.targets: dict[str, Construct] = {}
        self.buffers: dict[str, Buffer] = {}
        self.sites: list[Site] = []

    def take(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        self.current = self.lines.pop() if self.lines else (self.current[0] + 1, 0, "")
        if found := pattern.fullmatch(self.current[2]):
            return found
        raise ValueError(f"expected {what}")

    def next_starts(self, prefix: str) -> bool:
        return bool(self.lines) and self.lines[-1][2].startswith(prefix)

    def program(self) -> Program:
        words, rank, *group = (int(number or 1) for number in self.take(_HEAD, "a program's head").groups())
        while self.next_starts("buffer"):
            self.buffer()
        body = self.construct()
        if self.lines or not isinstance(body, Block):
            self.current = self.lines[-1] if self.lines else self.current
            raise ValueError("a program is one block")
        buffers = tuple(self.buffers.values())
        return Program("parsed", body, buffers, tuple(self.sites), words, rank, (group[0], group[1], group[2]))

    def buffer(self) -> None:
        found = self.take(_BUFFER, "a buffer")
        numbers = {key: int(found[key]) for key in ("unit", "word", "ndim", "length") if found[key]}
        shape = {int(axis): int(length) for axis, length in re.findall(r"axis (\d+) of (\d+)", found["axes"])}
        self.buffers[found["name"]] = Buffer(
            found["name"],
            Type(found["type"]),
            found["space"],  # type: ignore[arg-type]
            likely_shape=shape,
            is_cell=bool(found["cell"]),
            **numbers,
        )

    def define(self, text: str | None) -> tuple[Value, ...]:
        defined = {name: Value(Type(type)) for name, type in re.findall(r"(%\d+): (\w+)", text or "")}
        self.values.update(defined)
        return tuple(defined.values())

    def use(self, text: str | None) -> tuple[Value, ...]:
        return tuple(
            self.values[word] if word[0] == "%" else _literal(word) for word in (text or "").split(", ") if word
        )

    def construct(self) -> Construct:
        found = self.take(_CONSTRUCT, "a block, an if or a loop")
        indent, results = self.current[1], self.define(found["results"])
        node: Construct
        if found["block"]:
            node = Block(results=results, is_phase=found["block"] == "phase")
        elif found["condition"]:
            rarely = found["rarely"] == "True" if found["rarely"] else None
            node = If(self.use(found["condition"])[0], results=results, rarely=rarely)
        else:
            node = Loop(self.use(found["initial"]), self.define(found["parameters"]), results=results)
            if found["count"]:
                (node.count,), (node.counter,) = self.use(found["count"]), self.define(found["counter"])
        self.targets[found["name"]] = node
        for number, region in enumerate(node.regions):
            if number:
                self.take(re.compile("else"), "else")
            self.region(region, indent)
        return node

    def region(self, region: Region, outer_indent: int) -> None:
        while self.lines and self.lines[-1][1] > outer_indent and not region.exit:
            if self.next_starts("exit "):
                target, values = self.take(_EXIT, "an exit").groups()
                region.exit = Exit(self.targets[target], self.use(values))
            else:
                region.nodes.append(self.construct() if self.next_starts("@") else self.op())

    def op(self) -> Op:
        result, code, attribute, operands, relaxed = self.take(_OP, "an operation").groups()
        kind, values = opcodes.TABLE[code].attribute, self.use(operands)
        return Op(code, values, next(iter(self.define(result)), None), self.attribute(kind, attribute), bool(relaxed))

    def attribute(self, kind: str | None, text: str | None) -> Attribute:
        if text is None or kind in (None, "function"):
            return text
        if kind in ("axis", "word"):
            return int(text)
        if kind == "buffer":
            return self.buffers[text]
        number = int(text.removeprefix("site"))
        self.sites += [Site((), _NOWHERE) for _ in range(len(self.sites), number + 1)]
        return self.sites[number]


def _literal(text: str) -> Const:
    name, _, number = text.removesuffix(")").partition("(")
    type = Type(name)
    if number.startswith("nan:"):
        return Const(type, np.frombuffer(bytes.fromhex(number[4:]), type.dtype).item())
    if type is BOOL:
        return Const(type, {"True": True, "False": False}[number])
    return Const(type, float(number) if type.is_float else int(number))
