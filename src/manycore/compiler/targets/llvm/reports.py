"""Emits checks, indices and prints."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from manycore.compiler.ir import BOOL, I64, MAX_REPORT_VALUES, U64, Op, Type
from manycore.compiler.targets.llvm import abi
from manycore.compiler.targets.llvm.arithmetic import LlvmArithmetic
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.state import DEOPTIMISE, FINISH, GangState
from manycore.compiler.targets.llvm.values import all_hold, extremes
from manycore.compiler.targets.llvm.vectors import Part, Parts


def _heed(machine: Machine) -> str:
    """Defines the function that polling calls. It saves all registers, so that the loop around needn't spill."""
    # On x86 the convention alone leaves out AVX-512's, and LLVM would clear their upper halves after restoring them.
    saves_all = f'"no_caller_saved_registers" "target-features"="{machine.feature_text},-vzeroupper"' * machine.is_x86
    return f"""define private preserve_allcc void @heed(ptr %context) cold noinline nounwind {saves_all} {{
  %field = getelementptr i8, ptr %context, i64 {abi.HEED_FIELD}
  %function = load ptr, ptr %field
  call void %function(ptr %context)
  ret void
}}"""


class GangReports:
    def __init__(self, state: GangState) -> None:
        self.state, self.code, self.vectors = state, state.code, state.vectors
        self.numbers = {site: number for number, site in enumerate(state.program.sites)}
        self.record = self.code.slot(f"[{3 + MAX_REPORT_VALUES} x i64]")

    def poll(self) -> None:
        """Lets signal handlers run when they are due, and ends the function once the launch has been stopped."""
        code, flags = self.code, f"load volatile i32, ptr {self.state.offset('%context', abi.FLAGS_FIELD)}"
        with code.when(code.value(f"icmp ne i32 {code.value(flags)}, 0"), likely=False):
            code.declarations[_heed(self.state.machine)] = None
            code.do("call preserve_allcc void @heed(ptr %context) cold nounwind")
            stop = code.value(f"and i32 {code.value(flags)}, {abi.STOP_FLAG}")
            code.leave_unless(code.value(f"icmp eq i32 {stop}, 0"), FINISH, likely=False)

    def print(self, op: Op) -> None:
        shown = [self.state[value] for value in op.operands]
        for number, mask in enumerate(self.state.masks):
            with self.vectors.each_lane(mask) as lane:
                values = [self._word(parts[number], lane) for parts in shown]
                self._report(op, False, str(number), lane, values)

    def check(self, op: Op) -> None:
        self._require(op, self.state[op.operands[0]], [self.state[value] for value in op.operands[1:]])

    def index(self, op: Op) -> Parts:
        assert op.result
        state, pattern = self.state, self.state.divergence[op.result]
        positions, lengths, *shape = (state[value] for value in op.operands)
        if op.attribute is not None and pattern.guess_age:
            tests = state.per_part(self._surely_inside, positions, lengths)
            with self.code.when(state.scalar("not", BOOL, all_hold(state, [*tests])), likely=False):
                self._require(op, state.per_part(self._inside, positions, lengths), [positions, *shape])
        elif op.attribute is not None:
            self._require(op, state.per_part(self._inside, positions, lengths), [positions, *shape])
        return state.per_part(self._guessed if pattern.guess_age else self._wrapped, positions, lengths)

    def _wrapped(self, position: Part, length: Part) -> Part:
        emit, (at, size) = self._operands(position, length)
        type = position.type
        wrapped = emit(
            "add", type, at, emit("and", type, emit("shr", type, at, emit.number(type, type.bits - 1)), size)
        )
        return Part(type, lanes=wrapped) if emit.wide else Part(type, wrapped)

    def _inside(self, position: Part, length: Part) -> Part:
        emit, (at, size) = self._operands(self._wrapped(position, length), length)
        inside = emit("lt", Type.integer(position.type.bits, signed=False), at, size)
        return Part(BOOL, lanes=inside) if emit.wide else Part(BOOL, inside)

    def _operands(self, *parts: Part) -> tuple[LlvmArithmetic, list[str]]:
        if all(part.is_uniform for part in parts):
            return self.state.scalar, [self.vectors.scalar(part) for part in parts]
        return self.state.wide, [self.vectors.vector(part) for part in parts]

    def _never_negative(self, position: Part) -> str:
        low, _, ordered = extremes(self.state, position)
        return all_hold(self.state, [position.test, ordered, self.state.scalar("le", position.type, "0", low)])

    def _surely_inside(self, position: Part, length: Part) -> str:
        below = self.state.scalar("lt", position.type, extremes(self.state, position)[1], self.vectors.scalar(length))
        return all_hold(self.state, [self._never_negative(position), below])

    def _guessed(self, position: Part, length: Part) -> Part:
        def lanes() -> str:
            return self.vectors.vector(self._wrapped(position, length))

        return Part(
            position.type, position.base, position.stride, position.delta, self._never_negative(position), lanes
        )

    def _require(self, op: Op, holds: Parts, shown: Sequence[Parts]) -> None:
        state, vectors = self.state, self.vectors

        def failing() -> list[str]:
            return vectors.within(state.mask, [vectors.invert(vectors.vector(part)) for part in holds])

        if all(part.is_uniform for part in holds):
            fails = state.scalar("not", BOOL, all_hold(state, [vectors.scalar(part) for part in holds]))
        else:
            fails = vectors.any(failing())
        if op.code == "speculate":
            state.deoptimises = True
            self.code.leave_unless(state.scalar("not", BOOL, fails), DEOPTIMISE, likely=True)
            return
        with self.code.when(fails, likely=False):
            self._fault(op, [vectors.as_integer(mask) for mask in failing()], shown)

    def _fault(self, op: Op, failing: Sequence[str], shown: Sequence[Parts]) -> None:
        """Reports the first lane that is set in `failing`."""
        scalar = self.state.scalar

        def of_failing_part(choices: Sequence[str]) -> str:
            chosen = choices[-1]
            for bits, choice in zip(failing[-2::-1], choices[-2::-1], strict=True):
                chosen = (
                    chosen if choice == chosen else scalar("select", I64, scalar("ne", I64, bits, "0"), choice, chosen)
                )
            return chosen

        lane = self.vectors.first_lane(of_failing_part(failing))
        values = [of_failing_part(self.state.per_part(partial(self._word, lane=lane), parts)) for parts in shown]
        self._report(op, True, of_failing_part([str(number) for number in range(len(failing))]), lane, values)
        self.code.jump(FINISH)

    def _word(self, part: Part, lane: str) -> str:
        """The bits of a lane. Signed integers keep their sign, since an index may have been cut to 32 bits."""
        value, type = self.vectors.lane(part, lane), part.type
        if type.is_float:
            type = Type.integer(type.bits, signed=False)
            value = self.state.scalar("bitcast", part.type, value, to=type)
        return self.state.scalar("cast", type, value, to=U64)

    def _report(self, op: Op, is_fault: bool, part: str, lane: str, values: Sequence[str]) -> None:
        state, scalar, columns = self.state, self.state.scalar, str(self.state.gang.columns)
        across = scalar("add", I64, scalar("mul", I64, scalar("rem", U64, part, columns), str(state.gang.width)), lane)
        down = scalar("quot", U64, part, columns)
        item = [state.item[0], scalar("add", I64, state.item[1], down), scalar("add", I64, state.item[2], across)]
        for number, word in enumerate([*item, *values]):
            self.code.set(state.offset(self.record, 8 * number), "i64", word)
        function = self.code.get(state.offset("%context", abi.REPORT_FIELD), "ptr")
        arguments = f"i32 {self.numbers[op.site]}, i32 {int(is_fault)}, ptr {self.record}, i32 {len(values)}"
        self.code.do(f"call void {function}(ptr %context, {arguments}) cold nounwind")
