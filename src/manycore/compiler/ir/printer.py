"""The IR as text. It holds all that decides the generated code and nothing else, so it also keys the cache."""

from __future__ import annotations

from collections.abc import Iterable

from manycore.compiler.ir.nodes import Block, Buffer, Const, If, Node, Op, Program, Region, Value, operations
from manycore.compiler.ir.sites import Site


def to_text(program: Program) -> str:
    return _Printer(program).text()


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.names: dict[object, str] = {buffer: f"buffer{n}" for n, buffer in enumerate(program.buffers)}
        self.names.update({site: f"site{n}" for n, site in enumerate(program.sites)})
        self.defined = 0
        self.lines: list[str] = []

    def text(self) -> str:
        program = self.program
        uses_group = program.cooperative or any(op.code in ("local_id", "group_id") for op in operations(program.body))
        group = f", group {program.group}" if uses_group else ""
        self.lines.append(f"program of {program.words} words, rank {program.rank}{group}")
        for buffer in program.buffers:
            extent = f"word {buffer.word}, ndim {buffer.ndim}" if buffer.space == "global" else f"{buffer.length} long"
            extent += "".join(f", axis {axis} of {length}" for axis, length in sorted(buffer.likely_shape.items()))
            extent += ", cell" * buffer.is_cell
            self.lines.append(f"{self.names[buffer]}: {buffer.space} {buffer.type.value}, unit {buffer.unit}, {extent}")
        self.node(program.body, "")
        return "\n".join(self.lines) + "\n"

    def name(self, thing: object, prefix: str) -> str:
        self.defined += 1
        self.names[thing] = f"{prefix}{self.defined}"
        return self.names[thing]

    def define(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value, '%')}: {value.type.value}" for value in values)

    def use(self, values: Iterable[Value]) -> str:
        return ", ".join(
            _literal(value) if isinstance(value, Const) else self.names.get(value, "%?") for value in values
        )

    def node(self, node: Node, indent: str) -> None:
        if isinstance(node, Op):
            attribute = self.names[node.attribute] if isinstance(node.attribute, Buffer | Site) else node.attribute
            words = [node.code, *([] if attribute is None else [f"[{attribute}]"]), self.use(node.operands)]
            if node.result is not None:
                words[:0] = [self.define([node.result]), "="]
            words += ["relaxed"] * node.relaxed
            self.lines.append(indent + " ".join(filter(None, words)))
            return
        if isinstance(node, Block):
            head = "phase" if node.is_phase else "block"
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
    if value.number != value.number:
        return f"{value.type.value}(nan:{value.type.dtype.type(value.number).tobytes().hex()})"
    return f"{value.type.value}({value.number!r})"
