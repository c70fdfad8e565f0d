"""Barriers, shared memory and collectives, in code that a whole group reaches."""

from __future__ import annotations

import math

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Array, Axis
from fuzz.generator.kinds import Kind
from fuzz.generator.nests import Nests
from fuzz.generator.statements import indent

_JOINT = (
    "$exchange",
    "$exchange",
    "$shared_tally",
    "$tree",
    "$staged",
    "$staged",
    "$seldom$global_exchange",
    *["$strided_sum"] * 4,
    "$private[$x:int % 3] $updated $x\nmc.barrier()",
    "$assignee = $collective",
    "$assignee = $collective",
    "$assignee:int = $collective:int",
    "if $agreed:\n    $joint_exit",
    "$assignee = $joint_call",
    "$seldom mc.barrier()",
)
_JOINT_COMPOUND = ("if $agreed:\n$joint_block", "if $agreed:\n$joint_block\nelse:\n$joint_block", *["$joint_loop"] * 2)
# Which items take part in a step of `k`.
_CHOSEN = ("me == $k", "me > $k", "me >= 1 << $k", "$k <= me < $k + 9", "me % (2 << $k) == 0", "lj < n", "me & 1 << $k")
_AGREED = (
    "$uniform $compared $uniform",
    "($uniform + n) % 2 == 0",
    "mc.group_id($axis) % 2 == 0",
    "mc.group_any($condition)",
    "mc.group_all($condition)",
    "mc.group_max($x) % 2 == 1",
    "n > 2 and mc.group_any($condition)",
)


class Groups(Nests):
    @property
    def size(self) -> int:
        return math.prod(self.group or ())

    def statement_forms(self) -> tuple[str, ...]:
        if self.scope.together and self.chance(0.65):
            return _JOINT_COMPOUND if self.scope.nesting > 0 and self.room > 0 and self.chance(0.45) else _JOINT
        if self.is_cooperative and self.has_strays and self.chance(0.2):
            return ("mc.group_any(n)",)  # the compiler must refuse it, unless every item does get here
        return super().statement_forms()

    def agreed(self, kind: Kind) -> str:
        return self.expand(_AGREED)

    def joint_exit(self, kind: Kind) -> str:
        return self.fill(self.some(self.scope.joint_exits))

    def joint_block(self, kind: Kind) -> str:
        return self.body()

    def joint_call(self, kind: Kind) -> str:
        self.need(self.scope.calls > 0)
        return self.helper(kind, together=True)

    def joint_loop(self, kind: Kind) -> str:
        k = self.fresh("k")
        header, iterations = self.header(k, is_uniform=True)
        if self.chance(0.2):
            header = self.fill(f"{k} = 0\nwhile {k} < 3 and mc.group_any($condition):\n    {k} += 1")
        returns = [exit for exit in self.scope.joint_exits if exit.startswith("return")]
        with self.within(iterations=self.scope.iterations * iterations):
            self.bring(numbers=(k, int), uniforms=k)
            text = f"{header}\n{self.body(joint_exits=('break', 'continue', *returns))}"
            if self.chance(0.5):
                text += "\n" + indent(self.parting("continue"))
        return text

    def parting(self, exit: str) -> str:
        """After the last barrier of an iteration or of the kernel, items may leave one by one."""
        with self.within(together=False, joint_exits=(), exits=(exit,), nesting=0, depth=1):
            leave = f"if $condition:\n    {exit}\n$assignee += $affine"
            return self.expand((leave, f"if $condition:\n{indent(leave)}\n$assignee ^= $affine"))

    def collective(self, kind: Kind) -> str:
        forms = ["mc.group_broadcast($x, $uniform % $size)"]
        if kinds.is_integer(kind):
            forms += ["mc.group_sum($x)", "mc.group_scan($x)", "mc.group_min($x)", "mc.group_max($x)"]
        elif kind in (float, np.float32, np.float64):  # small whole numbers add up alike in any order
            forms += ["mc.group_sum($T($x:int % 9))", "mc.group_scan($T($x:int % 9))", "mc.group_max($x + 0.0)"]
        return self.expand(forms + ["mc.group_scan(bool($condition))"] * (kind is int), kind, size=str(self.size))

    def shared(self, kind: Kind, shape: tuple[int, ...]) -> Array:
        array = Array(self.fresh("board"), kind, tuple(Axis(str(length)) for length in shape))
        self.prologue[array.name] = f"{array.name} = mc.shared({shape}, {kinds.spell(kind)})"
        return array

    def reading(self, board: Array, walkers: list[tuple[str, str]]) -> str:
        """What lies between two barriers, while nobody writes `board`."""
        with self.within(walkers=(*self.scope.walkers, *walkers), joint_exits=()):
            text = f"{self.assignee(board.kind)} = {self.element(board)}"
            if walkers and self.size.bit_count() == 1 and len(board.axes) == 1 and self.chance(0.4):  # a butterfly
                text = self.fill(f"$assignee = {board.name}[me ^ ($uniform & {self.size - 1})]", board.kind)
            self.bring(arrays=board)
            return f"mc.barrier()\n{text}\n{self.statements(self.pick([0, 0, 1]))}\nmc.barrier()"

    def exchange(self, kind: Kind) -> str:
        assert self.group
        walkers = self.pick(
            [[(str(self.size), "me")], [(str(n), f"l{at}") for n, at in zip(self.group, self.positions, strict=True)]]
        )
        board = self.shared(self.stored(kind), tuple(int(length) for length, _ in walkers))
        return f"{board.name}[{', '.join(at for _, at in walkers)}] = {self.x(kind)}\n{self.reading(board, walkers)}"

    def shared_tally(self, kind: Kind) -> str:
        kind = kind if kind in kinds.ATOMIC + kinds.HALVES else np.int32
        board = self.shared(kind, (count := min(self.size, 5),))
        update = self.commuting_update(board, self.commuting_operation(kind))
        text = self.fill(f"if me < {count}:\n    {board.name}[me] = me\nmc.barrier()\nif $condition:\n    ")
        return f"{text}{update}\n{self.reading(board, [])}"

    def tree(self, kind: Kind) -> str:
        """The usual reduction, with a stride that halves."""
        board = self.shared(self.stored(kind), (self.size,))
        template = (
            "$board[me] = $x\nmc.barrier()\n$k = $half\nwhile $k > 0:\n"
            "    if me < $k:\n        $board[me] $updated $board[me + $k]\n    mc.barrier()\n    $k //= 2\n"
        )
        text = self.fill(template, kind, board=board.name, k=self.fresh("k"), half=str(self.size // 2))
        return text + self.reading(board, []).removeprefix("mc.barrier()\n")

    def staged(self, kind: Kind) -> str:
        """The group fills a board in strides. In each step, some items then read a neighbour's element into theirs."""
        length = self.size + self.pick([0, 0, 3, self.size])
        board, k, held = self.shared(self.stored(kind), (length,)), self.fresh("k"), self.fresh("t")
        other = self.pick([f"(me + $k + 1) % {length}", "max(me - (1 << $k), 0)", f"$k % {length}", "me", "-1 - me"])
        template = (
            f"for $k in range(me, {length}, {self.size}):\n    $board[$k] = $x\nmc.barrier()\n"
            f"for $k in range({self.pick(['3', 'n % 4'])}):\n    $held = $board[{other}]\n    mc.barrier()\n"
            f"    if {self.pick(_CHOSEN)}:\n        $board[me] $updated $held\n    mc.barrier()\n"
        )
        return self.fill(template, kind, board=board.name, k=k, held=held) + self.reading(board, [])

    def global_exchange(self, kind: Kind) -> str:
        assert self.group
        array, others = (
            self.new_output(self.stored(kind), "post", is_plain=True),
            "".join(f"{at}, " for at in self.positions[:-1]),
        )
        template = (
            "$post[$others j] = $x\nmc.barrier()\n$assignee = $T($post[$others j - lj + $x:int % $size])\nmc.barrier()"
        )
        return self.fill(template, kind, post=array.name, others=others, size=str(self.group[-1]))

    def strided_sum(self, kind: Kind) -> str:
        self.need(self.group and self.group[-1] >= 64)
        array = self.declare("x", self.stored(kind), [Axis("3 * w", 7)], "small", False)
        template = "for $k in range(j, len($array), w):\n    $assignee $updated $T($array[$k])"
        return self.fill(template, kind, k=self.fresh("k"), array=array.name)
