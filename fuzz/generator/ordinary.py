"""Lists and their aliases, comprehensions, generator expressions, inner functions, `match`, `operator` and `slice`."""

from __future__ import annotations

from fuzz.generator import kinds
from fuzz.generator.kinds import Kind
from fuzz.generator.large import Large
from fuzz.generator.statements import indent

# Every list has three items of one kind, and a table has two such rows.
_NEW_LISTS = ("[$x, $leaf, $T($constant)]", "[$x] * 3", "$comprehension", "$listed[::-1]", "$listed.copy()")
_NUMBERS = (
    "$listed[1]",
    "operator.getitem($listed, slice(1, None))[$x:int % 2]",
    "$T($x in $listed)",
    "$listed[$x:int % 3]",
    "$risky$listed[$x:int % 4]",
    "$table[$x:int % 2][$x:int % 3]",
    "sum($generator, $T(0))",
    "$extreme($generator, default=$T(1))",
    "$risky$extreme($generator)",
    "$extreme($listed)",
    "$T($quantifier($generator))",
    "next($generator, $T(2))",
    "$T($listed $compared $listed)",
    "operator.$arithmetic($x, $x)",
    "$lambda_call",
)
_STATEMENTS = (
    "$listed[$x:int % 3] = $x",
    "$listed[$x:int % 3] $updated $x",
    "$listed[0] $updated $x",
    "$listed = $new_list",
    "$listed[:] = $new_list",
    "$listed#1, $listed#2 = $listed#2, $listed#1",
    "$seldom $listed = $listed if $condition else $listed",
    "$seldom $listed = $table[$x:int % 2]",
    "$table[$x:int % 2][$x:int % 3] $updated $x",
    "$seldom $table[0], $table[1] = $table[1], $table[0]",
    "$assignee = $of_python",
    "$assignee = $of_python",
    "$inner_function",
    "$match",
)
_CASES = ("case 0:", "case 1 | 3:", "case 2 if $condition:", "case _ if $condition:", "case -1 | 4:")
_CLAUSES = ("range($x:int % 4)", "range(n % 5)", "range(3)", "range(j, j + 10, 1)", "(1, n)")


class Ordinary(Large):
    has_python = False

    def forms(self, kind: Kind) -> tuple[str, ...]:
        return _NUMBERS if self.has_python and _is_listed(kind) and self.chance(0.25) else super().forms(kind)

    def statement_forms(self) -> tuple[str, ...]:
        return ("$python_statement",) if self.has_python and self.chance(0.45) else super().statement_forms()

    def python_statement(self, kind: Kind) -> str:
        return self.expand(_STATEMENTS, self.pick(list(filter(_is_listed, self.palette))))

    def of_python(self, kind: Kind) -> str:
        return self.expand(_NUMBERS, kind)

    def listed(self, kind: Kind) -> str:
        name = self.lasting(f"list_{self.pick('ab')}_{kind.__name__}", ("[$T(0)] * 3", "[$load, $T(n), $load]"), kind)
        self.assigned[f"{name}[j % 3]"] = kind
        return name

    def table(self, kind: Kind) -> str:
        starts = ("[[$T(r + c) for c in range(3)] for r in range(2)]", "[[$load] * 3] * 2")
        name = self.lasting(f"table_{kind.__name__}", starts, kind)
        self.assigned[f"{name}[j % 2][j % 3]"] = kind
        return name

    def new_list(self, kind: Kind) -> str:
        return self.expand(_NEW_LISTS, kind)

    def with_counter(self, template: str, kind: Kind, **given: str) -> str:
        """An expression in which `$k` is an int of its own."""
        k = self.fresh("k")
        with self.within(iterations=self.scope.iterations * 3, depth=min(self.scope.depth, 1)):
            self.bring(numbers=(k, int))
            return self.fill(template, kind, k=k, **given)

    def comprehension(self, kind: Kind) -> str:
        return self.with_counter("[$x for $k in range(3)]", kind)

    def generator(self, kind: Kind) -> str:
        walked = self.expand(_CLAUSES)
        self.need(":=" not in walked)  # which Python refuses there
        return self.with_counter(f"($x for $k in $walked{self.pick(['', ' if $condition'])})", kind, walked=walked)

    def lambda_call(self, kind: Kind) -> str:
        return self.with_counter("(lambda $k: $x)($given)", kind, given=self.x(int))

    def inner_function(self, kind: Kind) -> str:
        """It sets a variable, and is called after another has changed."""
        name, changed = self.fresh("inner"), self.assignee(kind)
        body = self.with_counter(
            f"def {name}($k):\n    nonlocal {changed}\n    if $condition:\n        {changed} $updated $x", kind
        )
        return body + self.fill(f"\n    return $x\n$assignee = $x\n$listed[2] = {name}($x:int)", kind)

    def match(self, kind: Kind) -> str:
        self.need(self.scope.nesting > 0)
        cases = [*self.random.sample(_CASES, self.pick([1, 2, 3])), *["case _:"] * self.chance(0.5)]
        return self.fill("match $x:int % 5:\n") + "\n".join(
            indent(self.fill(f"{case}\n$block", kind)) for case in cases
        )

    def extreme(self, kind: Kind) -> str:
        return self.pick(["min", "max"])

    def quantifier(self, kind: Kind) -> str:
        return self.pick(["any", "all"])

    def arithmetic(self, kind: Kind) -> str:
        return self.pick(["add", "sub", "imul"])


def _is_listed(kind: Kind) -> bool:
    return kinds.is_integer(kind) or kind in kinds.FLOATS
