"""The IR as text. It holds all that decides the generated code and nothing else, so it also keys the cache."""

from __future__ import annotations

from collections.abc import Iterable

from manycore.compiler.ir.nodes import (
    ArrayAxis,
    Block,
    Buffer,
    Callee,
    Const,
    If,
    Node,
    Op,
    Program,
    Region,
    Value,
    operations,
)
from manycore.compiler.ir.sites import Site

BUFFER_FLAGS = ("cell", "dense", "complex", "exclusive", "updated", "temporary", "scratch")


def to_text(program: Program) -> str:
    uses_group = program.cooperative or any(op.code in ("local_id", "group_id") for op in operations(program.body))
    head = f"program of {program.words} words, rank {program.rank}" + f", group {program.group}" * uses_group
    head += ", high" * program.is_high + ", unchecked" * (not program.is_checked)
    head += ", without float64" * (not program.has_float64)
    head += ", vectorised" * program.is_vectorised + f", axes {program.axes}" * (program.axes != (0, 1, 2))
    for adjective, words in (("known", program.known_words), ("likely", program.likely_words)):
        head += "".join(f", {adjective} word {word} = {value}" for word, value in sorted(words.items()))
    printer = _Printer(program.buffers, program.sites)
    printer.node(program.body, "")
    lines = [head, *(f"{printer.names[buffer]}: {_buffer(buffer)}" for buffer in program.buffers)]
    for function, name in printer.functions.items():
        inner = _Printer((), ())
        lines.append(f"{name}: {function.name} ({inner.define(function.parameters)})")
        inner.node(function.body, "  ")
        lines += inner.lines
    return "\n".join([*lines, *printer.lines, ""])


def _buffer(buffer: Buffer) -> str:
    extent = f"word {buffer.word}, ndim {buffer.ndim}" if buffer.space == "global" else f"{buffer.length} long"
    extent += "".join(f", axis {axis} of {length}" for axis, length in sorted(buffer.likely_shape.items()))
    extent += "".join(f", {flag}" for flag in BUFFER_FLAGS if getattr(buffer, f"is_{flag}"))
    return f"{buffer.space} {buffer.type.value}, unit {buffer.unit}, {extent}"


class _Printer:
    def __init__(self, buffers: Iterable[Buffer], sites: Iterable[Site]) -> None:
        self.names: dict[object, str] = {buffer: f"buffer{n}" for n, buffer in enumerate(buffers)}
        self.names.update({site: f"site{n}" for n, site in enumerate(sites)})
        self.functions: dict[Callee, str] = {}
        self.defined = 0
        self.lines: list[str] = []

    def name(self, thing: object, prefix: str) -> str:
        self.defined += 1
        self.names[thing] = f"{prefix}{self.defined}"
        return self.names[thing]

    def define(self, values: Iterable[Value]) -> str:
        return ", ".join(
            f"{self.name(value, '%')}: {value.type.value}"
            + f" x {value.lanes}" * bool(value.lanes)
            + ("" if value.limit is None else f" within {value.limit}")
            for value in values
        )

    def use(self, values: Iterable[Value]) -> str:
        return ", ".join(
            _literal(value) if isinstance(value, Const) else self.names.get(value, "%?") for value in values
        )

    def attribute(self, op: Op) -> str:
        attribute, names = op.attribute, self.names
        if isinstance(attribute, Buffer | Site):
            return names[attribute]
        if isinstance(attribute, ArrayAxis):
            return f"{names[attribute.buffer]}.{attribute.number}"
        if isinstance(attribute, Callee):
            return self.functions.setdefault(attribute, f"function{len(self.functions)}")
        if op.code == "copies":
            return "; ".join(" ".join(names[each] for each in (copy.home, *copy.sources)) for copy in op.copies)
        if op.opcode.attribute == "numbers":
            return " ".join(map(str, op.numbers))
        return f"{attribute:#x}" if op.code == "big_int" else str(attribute)

    def node(self, node: Node, indent: str) -> None:
        if isinstance(node, Op):
            attribute = "" if node.attribute is None else f"[{self.attribute(node)}]"
            words = [node.code, attribute, self.use(node.operands)]
            if node.result is not None:
                words[:0] = [self.define([node.result]), "="]
            words += ["relaxed"] * node.relaxed + ["unbounded"] * node.unbounded
            self.lines.append(indent + " ".join(filter(None, words)))
            return
        if isinstance(node, Block):
            head = "phase" if node.is_phase else "block"
            head += f", lanes {node.lanes}, width {node.width}" * bool(node.lanes)
        elif isinstance(node, If):
            head = f"if {self.use([node.condition])}" + ("" if node.rarely is None else f", rarely {node.rarely}")
        else:
            head = f"loop ({self.define(node.parameters)}) from ({self.use(node.initial)})"
            if node.count is not None and node.counter is not None:
                head += f", {self.define([node.counter])} below {self.use([node.count])}"
        results = f" -> {self.define(node.results)}" if node.results else ""
        self.lines.append(f"{indent}{self.name(node, '@')} {head}{results}")
        for number, region in enumerate(node.regions):
            self.lines += [f"{indent}else"] * number
            self.region(region, indent + "  ")

    def region(self, region: Region, indent: str) -> None:
        for node in region.nodes:
            self.node(node, indent)
        if region.exit:
            self.lines.append(f"{indent}exit {self.names[region.exit.target]} {self.use(region.exit.values)}".rstrip())


def _literal(value: Const) -> str:
    number, type = value.number, value.type
    parts = (number.real, number.imag) if type.is_complex else (number,)
    shown = (repr(part) if part == part else f"nan:{type.part.dtype.type(part).tobytes().hex()}" for part in parts)
    return f"{type.value}({' '.join(shown)})"
