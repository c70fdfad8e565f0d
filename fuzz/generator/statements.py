"""Assignments, branches, loops and helpers."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Array, Axis, names_in
from fuzz.generator.expressions import Expressions
from fuzz.generator.kinds import Kind

_SIMPLE = (
    "$assignee = $x",
    "$assignee = $x",
    "$assignee $updated $y",
    "$assignee $updated $x",
    "$assignee:int = $affine",
    "$seldom$assignee = $assignee = $x",
    "$assignee#1, $assignee#2 = $assignee#2, $x",
    "$seldom($assignee, $assignee:int), *_ = Pair($x, $x:int), $x, 0",
    "$target = $x",
    "$target = $x",
    "$target = $real",
    "$target $updated $x",
    "$seldom$target#1, $target#2 = $target#2, $target#1",
    "if $condition:\n    $target#1 = $x\nelse:\n    $target#1 = $x",
    "if $condition:\n    $assignee = $y",
    "$temporary",
    "$related",
    "$related",
    "$target $updated $leaf\n$assignee = $lookup",
    "$seldom$assignee:int, $couple = $couple[1], ($x:int, $variable:int)\n$assignee:int += $couple[0]",
    "$view",
    "$seldom$either_array",
    "$seldom$local",
    "if $condition:\n    $exit",
    "if $condition:\n    $exit",
    "$atomic",
    "$rough",
    "$private[$x:int % 3] $updated $x",
    '$seldom$seldom if $affine == $pace:\n    print($at, f"{$x:int:>4}", $real)',
)
_RISKY = (
    "assert $condition or $condition, 'untrue'",
    "if $condition and $condition:\n    raise ValueError('reached')",
    "$assignee:int //= $x:int",
)
_COMPOUND = (
    "if $condition:\n$block",
    "if $condition:\n$block\nelse:\n$block",
    "$seldom if $condition:\n$block\nelif $condition:\n$block\nelse:\n$block",
    "$loop",
    "$loop",
    "$sweep",
    "$seldom if $x or $condition:\n$block",
    "$seldom$seldom if $truth:\n$block\nelse:\n$block",
)
# Each header has about as many iterations as it says, and leaves a Python int in `k`.
_UNIFORM_LOOPS = {
    "for $k in range(3):": 3,
    "for $k in range(-1, 2):": 3,
    "for $k in range(4, 0, -2):": 2,
    "for $k in range(n % 4):": 2,
    "for $k in range(n, 0, -3):": 3,
    "for $k in range(0, w, 50):": 3,
    "for $k in range(m, m + 2):": 2,
    "for $k in reversed(range(1, $uniform % 5)):": 2,
    "$seldom for $k in (n, $uniform):": 2,
    "$k = 8\nwhile $k > 1:\n    $k //= 2": 3,
    "$k = 0\nwhile $k < n % 4:\n    $k += 1": 2,
}
_UNEVEN_LOOPS = {
    "for $k in range($x % 4):": 2,
    "for $k in range(j - 1, j + 2):": 3,
    "for $k in range(max(j - 1, 0), min(j + 2, w)):": 3,
    "for $k in range(j, w, 50):": 2,
    "for $k in range(j % 3, 3):": 2,
    "for $k in range($x % 7, -1, -1 - $x % 3):": 3,
    "$seldom for $k in Pair($x, $x):": 2,
    "$k = 0\nwhile $k < 4 and $condition:\n    $k += 1": 2,
    "$k = $x & 15\nwhile $k:\n    $k >>= 1": 3,
    "$k = j % 4\nwhile True:\n    $k -= 1\n    if $k < 0:\n        break": 2,
}
# What is proved of `a` and `b` from one comparison of them decides these.
_CONSEQUENCES = (
    "int($a $compared $b)",
    "int($a $compared $b)",
    "int($a + $step $compared $b)",
    "min($a + $step, $b)",
    "max($a, $b - $step)",
    "($b - $a - 1) // 3",
    "($a - $b) % 5",
    "$a % ($b or 1)",
)
_ROUGH_FUNCTIONS = ("math.sin($x)", "np.cos($x)", "math.tanh($x)", "math.log(abs($x))", "math.exp(max($x, -40))")


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")


class Statements(Expressions):
    def statement_forms(self) -> tuple[str, ...]:
        if self.chance(self.risk / 6):
            return _RISKY
        return _COMPOUND if self.scope.nesting > 0 and self.room > 0 and self.chance(0.5) else _SIMPLE

    def statements(self, count: int) -> str:
        wanted = (number for number in range(count) if number == 0 or self.room > 0)
        return "\n".join(self.expand(self.statement_forms(), self.pick(self.palette)).lstrip() for _ in wanted)

    def body(self, **changes: Any) -> str:
        with self.within(nesting=self.scope.nesting - 1, **changes):
            text = self.statements(self.pick([1, 1, 1, 2, 2, 3]))
            if self.scope.exits and self.chance(0.08):
                text += "\n" + self.fill("$exit")
            return indent(text)

    def block(self, kind: Kind) -> str:
        return self.body(together=False, joint_exits=(), iterations=self.scope.iterations * 0.6)

    def assignee(self, kind: Kind) -> str:
        self.assigned[name := self.variable(kind)] = kind
        return name

    def updated(self, kind: Kind) -> str:
        if kind is np.bool_:
            return self.pick(["|=", "^=", "&="])
        return self.pick(["+=", "+=", "-=", "*=", *["^=", "|="] * kinds.is_integer(kind)])

    def exit(self, kind: Kind) -> str:
        return self.fill(self.some(self.scope.exits))

    def temporary(self, kind: Kind) -> str:
        name, last = self.fresh("t"), self.pick([kind, kind, self.real_kind()])
        text = f"{name} = {self.x(kind)}"
        if last is not kind and kind not in kinds.COMPLEX:
            text, kind = f"{text}\n{name} = {kinds.spell(last)}({name})", last
        self.bring(numbers=(name, kind))
        return text

    def related(self, kind: Kind) -> str:
        """A branch on two numbers, whose arms use them again."""
        a, b = self.fresh("t"), self.fresh("t")
        sides = [self.expand(("$affine", "$at", "$x")), self.expand(("n", "m", "w - n", "$uniform", "$affine"))]
        uses = [self.expand(_CONSEQUENCES, a=a, b=b) for _ in range(2)]
        template = f"if {a} $compared {b}:\n    $assignee += {uses[0]}\nelse:\n    $assignee -= {uses[1]}"
        return f"{a}, {b} = {', '.join(sides)}\n{self.fill(template)}"

    def couple(self, kind: Kind) -> str:
        return self.lasting("couple", ("(3, n)", "($affine, m)"), int)

    def truth(self, kind: Kind) -> str:
        return self.pick(["True", "False"])

    def private(self, kind: Kind) -> str:
        """A local array of three that lasts to the kernel's end."""
        name = self.lasting(f"own_{kind.__name__}", ("mc.local(3, $T)",), self.stored(kind))
        self.assigned[f"{name}[j % 3]"] = kind
        return name

    def local(self, kind: Kind) -> str:
        """Made where it stands, so that a loop clears it in each iteration."""
        array = Array(self.fresh("own"), self.stored(kind), (Axis("3"),), True)
        self.bring(arrays=array)
        return self.fill(f"{array.name} = mc.local(3, $T)\n{array.name}[$affine % 3] += $T($leaf)", array.kind)

    def rough(self, kind: Kind) -> str:
        """A function that isn't exact. Nothing depends on its result, which is compared within its error bound."""
        self.need(not self.fastmath)
        kind = np.float64 if kind is np.float64 else np.float32
        return f"{self.element(self.new_output(kind, 'rough'))} = {self.expand(_ROUGH_FUNCTIONS, kind)}"

    def commuting_update(self, array: Array, operation: str) -> str:
        """An atomic whose order can't show in the end, as long as `array` gets no other kind."""
        value = self.x(array.kind)
        if array.kind in kinds.FLOATS:
            value = self.fill("$T($x:int % 9)", array.kind) if operation == "add" else f"{value} + 0.0"
        return f"mc.atomic_{operation}({array.name}, ({', '.join(self.indices(array))},), {value})"

    def commuting_operation(self, kind: Kind) -> str:
        if kind in kinds.HALVES:  # whose sums would soon round, and so show their order
            return self.pick(["min", "max"])
        return self.pick(["add", "add", "min", "max", *["and", "or", "xor"] * kinds.is_integer(kind)])

    def atomic(self, kind: Kind) -> str:
        kind = kind if kind in kinds.ATOMIC + kinds.HALVES else np.int32
        if self.chance(0.7):
            axes = [Axis(self.pick(["1", "5", "n", *self.dimensions])) for _ in range(self.pick([1, 1, 2]))]
            return self.commuting_update(
                self.declare("tally", kind, axes, "small", True), self.commuting_operation(kind)
            )
        # On an item's own element, the old value is certain too.
        self.arrays.append(array := self.new_output(kind, "cell"))
        calls = ["add($place, $x)", "exchange($place, $x)"]
        calls += ["cas($place, $x & 3, $x)", "min($place, $x)", "xor($place, $x)"] * kinds.is_integer(kind)
        place = f"{array.name}, ({', '.join(self.indices(array))},)"
        return self.fill(f"$assignee = mc.atomic_{self.pick(calls)}", kind, place=place)

    def loop_body(self, header: str, iterations: float, **additions: Any) -> str:
        """Of a loop whose items may go their own ways."""
        returns = [exit for exit in self.scope.exits if exit.startswith("return")]
        with self.within(iterations=self.scope.iterations * iterations):
            self.bring(**additions)
            text = f"{header}\n{self.body(together=False, joint_exits=(), exits=('break', 'continue', *returns))}"
        return text + (self.fill("\nelse:\n$block") if self.chance(0.15) else "")

    def header(self, k: str, is_uniform: bool) -> tuple[str, int]:
        table = _UNIFORM_LOOPS if is_uniform else _UNEVEN_LOOPS
        iterations = 0

        def write(template: str) -> str:
            nonlocal iterations
            iterations = table[template]
            return self.fill(template, k=k).lstrip()

        with self.within(depth=1):
            return self.attempt(list(table), write), iterations

    def loop(self, kind: Kind) -> str:
        k = self.fresh("k")
        header, iterations = self.header(k, self.chance(0.45))
        if header.startswith("for") and self.chance(0.1):  # its target outlives it
            header = header.replace(k, k := self.assignee(int), 1)
        text = self.loop_body(header, iterations, numbers=(k, int))
        if header.startswith("for") and self.chance(self.risk) and not self.has_strays:
            text += self.fill(f"\n$assignee += {k}")  # a fault if there was no round
        return text

    def sweep(self, kind: Kind) -> str:
        """A loop along an axis of the arrays that it uses."""
        self.need(self.scope.iterations < 8)
        k, kind = self.fresh("k"), self.stored(kind)
        if self.chance(0.75):
            dimension = self.pick(["n", "n", "n", "3", "4", "11"])
            iterations = int(dimension) if dimension.isdigit() else 9
            return self.loop_body(
                f"for {k} in range({dimension}):", iterations, numbers=(k, int), walkers=(dimension, k)
            )
        array, item = self.readable(kind), self.fresh("t")
        self.need(not array.axes[-1].own)
        row = (
            f"{array.name}[{', '.join([*self.indices(array)[:-1], self.fill(self.pick([':3', '-4:', '$x % 9::-3']))])}]"
        )
        heads = [
            "$item in $row",
            "$item in reversed($row)",
            "$k, $item in enumerate($row)",
            "$item, $k in zip($row, range(2))",
        ]
        return self.loop_body(f"for {self.expand(heads, item=item, k=k, row=row)}:", 3, numbers=(item, kind))

    def call(self, kind: Kind) -> str:
        self.need(self.scope.calls > 0 and self.scope.depth >= 0)
        return self.helper(kind, together=False)

    def helper(self, kind: Kind, together: bool) -> str:
        """Writes a function that takes the names that it uses, and gives a call of it."""
        scope, name, first = self.scope, self.fresh("helper"), self.fresh("t")
        argument = self.x(kind)
        returns = ("return $x:" + kind.__name__, "return $y:" + kind.__name__)
        exits = {"exits": () if together else returns, "joint_exits": returns if together else ()}
        with self.within(calls=scope.calls - 1, together=together, nesting=1, depth=1, **exits):
            self.bring(numbers=(first, kind))
            statements = self.statements(self.pick([1, 2] if together else [0, 1, 1, 2]))
            result = self.x(kind)
        visible = {*self.parameters, *self.prologue, *dict(scope.numbers), *(array.name for array in scope.arrays)}
        visible |= {walker for _, walker in scope.walkers}
        taken = [each for each in names_in(f"{statements} {result}") if each in visible]
        signature = ", ".join([first, *taken, "unused=None"])
        if statements:
            self.globals[name] = f"def {name}({signature}):\n{indent(statements)}\n    return {result}"
        else:
            self.globals[name] = f"{name} = lambda {signature}: {result}"
        cut = self.random.randint(0, len(taken))
        arguments = ", ".join([argument, *taken[:cut], *(f"{each}={each}" for each in reversed(taken[cut:]))])
        is_passed = scope.calls == 2 and self.chance(0.15)  # `apply` inside `apply` would be recursion
        return f"apply({name}, {arguments})" if is_passed else f"{name}({arguments})"
