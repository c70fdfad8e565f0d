"""Reads what `printer` writes. The text has no names, positions or messages, so placeholders stand for those."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.nodes import (
    ArrayAxis,
    Attribute,
    Block,
    Buffer,
    BufferCopy,
    Callee,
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
from manycore.compiler.ir.printer import BUFFER_FLAGS
from manycore.compiler.ir.sites import NOWHERE, Site
from manycore.compiler.ir.types import BOOL, Type

_HEAD = re.compile(
    r"program of (\d+) words, rank (\d)(?:, group \((\d+), (\d+), (\d+)\))?"
    r"(, high)?(, unchecked)?(, without float64)?(, vectorised)?(?:, axes \((\d), (\d), (\d)\))?"
    r"((?:, known word \d+ = -?\d+)*)((?:, likely word \d+ = -?\d+)*)"
)
_BUFFER = re.compile(
    r"(?P<name>buffer\d+): (?P<space>global|shared|local) (?P<type>\w+), unit (?P<unit>\d+), "
    r"(?:word (?P<word>\d+), ndim (?P<ndim>\d+)|(?P<length>\d+) long)(?P<axes>(?:, axis \d+ of \d+)*)"
    rf"(?P<flags>(?:, (?:{'|'.join(BUFFER_FLAGS)}))*)"
)
_CONSTRUCT = re.compile(
    r"(?P<name>@\d+) (?:(?P<block>block|phase)(?:, lanes (?P<lanes>\d+), width (?P<width>\d+))?"
    r"|if (?P<condition>[^,\s]+)(?:, rarely (?P<rarely>True|False))?"
    r"|loop \((?P<parameters>.*?)\) from \((?P<initial>.*?)\)(?:, (?P<counter>%\d+: [\w ]+) below (?P<count>\S+))?)"
    r"(?: -> (?P<results>.*))?"
)
_FUNCTION = re.compile(r"(function\d+): (\S+) \((.*)\)")
_OP = re.compile(r"(?:(%\d+: [\w ]+) = )?(\w+)(?: \[(.+)\])?(?: (?!relaxed|unbounded)(.*?))?( relaxed)?( unbounded)?")
_EXIT = re.compile(r"exit (@\d+) ?(.*)")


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
        self.functions: dict[str, Callee] = {}
        self.sites: list[Site] = []

    def take(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        self.current = self.lines.pop() if self.lines else (self.current[0] + 1, 0, "")
        if found := pattern.fullmatch(self.current[2]):
            return found
        raise ValueError(f"expected {what}")

    def next_starts(self, prefix: str) -> bool:
        return bool(self.lines) and self.lines[-1][2].startswith(prefix)

    def program(self) -> Program:
        head = self.take(_HEAD, "a program's head")
        *numbers, high, unchecked, lacking, vectorised, x, y, z, known, likely = head.groups()
        words, rank, depth, height, width = (int(number or 1) for number in numbers)
        while self.next_starts("buffer"):
            self.buffer()
        while self.next_starts("function"):
            label, name, parameters = self.take(_FUNCTION, "a function").groups()
            self.functions[label] = Callee(name, self.define(parameters), self.block())
        body = self.block()
        if self.lines:
            self.current = self.lines[-1]
            raise ValueError("a program is one block")
        buffers, sites, group = tuple(self.buffers.values()), tuple(self.sites), (depth, height, width)
        flags = bool(high), not unchecked, not lacking, bool(vectorised)
        axes = (int(x), int(y), int(z)) if x else (0, 1, 2)
        return Program("parsed", body, buffers, sites, words, rank, group, *flags, axes, _words(known), _words(likely))

    def block(self) -> Block:
        if not isinstance(body := self.construct(), Block):
            raise ValueError("expected a block")
        return body

    def buffer(self) -> None:
        found = self.take(_BUFFER, "a buffer")
        numbers: dict[str, Any] = {key: int(found[key]) for key in ("unit", "word", "ndim", "length") if found[key]}
        shape = {int(axis): int(length) for axis, length in re.findall(r"axis (\d+) of (\d+)", found["axes"])}
        self.buffers[found["name"]] = Buffer(
            found["name"],
            Type(found["type"]),
            found["space"],  # type: ignore[arg-type]
            likely_shape=shape,
            born_in=None,
            **{f"is_{flag}": flag in found["flags"] for flag in BUFFER_FLAGS},
            **numbers,
        )

    def define(self, text: str | None) -> tuple[Value, ...]:
        defined = re.findall(r"(%\d+): (\w+)(?: x (\d+))?(?: within (\d+))?", text or "")
        for name, type, lanes, limit in defined:
            self.values[name] = Value(Type(type), int(lanes or 0))
            self.values[name].limit = int(limit) if limit else None
        return tuple(self.values[name] for name, *_ in defined)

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
            node.lanes, node.width = int(found["lanes"] or 0), int(found["width"] or 0)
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
        result, code, attribute, operands, relaxed, unbounded = self.take(_OP, "an operation").groups()
        kind, values = opcodes.TABLE[code].attribute, self.use(operands)
        defined = next(iter(self.define(result)), None)
        return Op(code, values, defined, self.attribute(kind, attribute), bool(relaxed), NOWHERE, bool(unbounded))

    def attribute(self, kind: str | None, text: str | None) -> Attribute:
        if text is None or kind in (None, "function", "optional mark"):
            return text
        if kind in ("axis", "word", "number"):
            return int(text, 0)
        if kind == "numbers":
            return tuple(map(int, text.split()))
        if kind == "array axis":
            name, _, axis = text.partition(".")
            return ArrayAxis(self.buffers[name], int(axis))
        if kind == "callee":
            return self.functions[text]
        if kind == "copies":
            listed = ([self.buffers[name] for name in copy.split()] for copy in text.split(";"))
            return tuple(BufferCopy(home, tuple(sources), None) for home, *sources in listed)
        if kind == "buffer":
            return self.buffers[text]
        number = int(text.removeprefix("site"))
        self.sites += [Site((), NOWHERE) for _ in range(len(self.sites), number + 1)]
        return self.sites[number]


def _words(text: str) -> dict[int, int]:
    return {int(word): int(value) for word, value in re.findall(r"(\d+) = (-?\d+)", text)}


def _literal(text: str) -> Const:
    name, _, number = text.removesuffix(")").partition("(")
    type = Type(name)
    if type.part.is_float:
        parts = [
            float(np.frombuffer(bytes.fromhex(part[4:]), type.part.dtype)[0] if part.startswith("nan:") else part)
            for part in number.split(" ")
        ]
        return Const(type, complex(*parts) if type.is_complex else parts[0])
    if type is BOOL:
        return Const(type, {"True": True, "False": False}[number])
    return Const(type, int(number))
