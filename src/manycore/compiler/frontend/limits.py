"""How large a kernel may be, and how the front end says no."""

from __future__ import annotations

from manycore.compiler.ir import Position

MAX_STEPS = 300_000  # expressions and operations, counted after helpers are inlined and loops over tuples unrolled
MAX_RETRACED_STEPS = 1_200_000  # those of the passes over loops that served only to find their types
MAX_NESTING = 64  # branches and loops inside one another, through helpers too
MAX_LEVELS = 99  # those, with the blocks that `break`, `continue` and `return` leave. WGSL allows little more
MAX_CALL_DEPTH = 32
MAX_EXPRESSION_DEPTH = 100
MAX_CONSTANT_BITS = 4096  # of an integer that is computed at compile time
MAX_ARRAY_ELEMENTS = 256  # of an array that is taken apart into its elements
MAX_SMALL_ELEMENTS = 64  # of one that is computed on element by element, where loops could do it
MAX_SMALL_PRODUCTS = 256  # in a product of matrices, likewise
MAX_ARRAY_AXES = 8
MAX_UNROLLED_INDICES = 64  # of np.ndindex; past it, the loop stays a loop
MAX_UNROLLED_CLAUSE = 8  # likewise, the items that a `for` of a generator expression walks
MAX_UNROLLED_ITEMS = 256  # and those of a range or an array that `sum` and its like are given
MAX_LIST_CHOICES = 256  # the items that a store to a list may mean
MAX_LIST_DEPTH = 16  # of lists inside one another
MAX_LOCAL_BYTES = 256 * 1024
MAX_SCRATCH_BYTES = 2**30  # of one array that a kernel makes. GPUs allow far less, and say so themselves
MAX_SHARED_BYTES = 2**31 - 1  # devices allow far less, and say so themselves

PARALLEL_LOOP = (
    "The grid is the parallel loop: replace `for i in prange(n):` with `i = mc.global_id(0)`, and launch with grid=n. "
    "For an inner loop, use range"
)


class Refusal(Exception):
    """Becomes a `CompileError` that points at `position`, or else at whatever was being translated."""

    def __init__(self, problem: str, hint: str, position: Position | None = None) -> None:
        super().__init__(f"{problem}. {hint}")
        self.problem = problem
        self.hint = hint
        self.position = position


def too_large() -> Refusal:
    return Refusal(
        f"the kernel is too large: over {MAX_STEPS:,} steps, with every helper inlined",
        "Use a loop over a range in place of repeated calls or long tuples, or split the kernel",
    )


def no_random_numbers() -> Refusal:
    return Refusal("kernels can't draw random numbers from a generator", "Use mc.rand(seed, index) or mc.randn")


def check_memory(space: str, total: int, position: Position | None = None) -> None:
    limit, owner = (MAX_SHARED_BYTES, "a group") if space == "shared" else (MAX_LOCAL_BYTES, "a work-item")
    if total > limit:
        problem = f"mc.{space} arrays take {total:,} bytes, and {owner} can have at most {limit:,}"
        raise Refusal(problem, "Make them smaller, or pass an array as scratch space", position)
