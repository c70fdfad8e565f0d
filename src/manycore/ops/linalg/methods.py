"""Which of our kernels suit a product."""

from __future__ import annotations

from typing import Any

from manycore import lang, settings
from manycore.ops import views
from manycore.ops.jobs import Job
from manycore.ops.linalg import autotuning, cpu_products, gpu_products, long_sums, operands
from manycore.ops.linalg.product import Method, Product
from manycore.ops.linalg.steps import LANES, add_product, fused, pick, store
from manycore.ops.tuning import pieces

_SHALLOW = 8
_LEAST_MIRRORED_DEPTH = 128
_MOST_SLICED_ROWS = 32


@fused
def multiply_plainly(
    a: Any, read: Any, b: Any, variables: Any, constants: lang.Const[Any], c: Any, out: Any, alpha: Any, beta: Any
) -> None:
    stack, number, i, j = out.shape[:-2], lang.global_id(0), lang.global_id(1), lang.global_id(2)
    a, b, c, out = pick(a, stack, number), pick(b, stack, number), pick(c, stack, number), pick(out, stack, number)
    total = beta.dtype.type(0)
    for k in range(a.shape[1]):
        total = add_product(total, a[i, k], read(b, k, j, variables, constants))
    store(out, c, alpha, beta, i, j, total)


def plainly(job: Job, product: Product) -> None:
    job.launch(multiply_plainly, *product.arguments(), grid=(product.matrices, product.rows, product.columns))


def candidates(job: Job, product: Product) -> list[Method]:
    """The likeliest to be fastest comes first."""
    if product.rows == product.columns == 1 and product.unfolding is None:
        return [long_sums.in_vectors]
    if job.tuning.walks:
        found = _for_cpus(product)
    else:
        found = [gpu_products.in_tiles]
        if product.rows <= _MOST_SLICED_ROWS:
            found.insert(product.rows > cpu_products.FEW_ROWS, gpu_products.in_slices)
    return [plainly, *found] if product.depth <= _SHALLOW else found


def _for_cpus(product: Product) -> list[Method]:
    rows, columns = product.rows, product.columns
    found: list[Method] = [cpu_products.in_panels]
    if product.unfolding is not None:
        return found
    if product.has_dense_columns or columns < LANES // 2:
        found.insert(rows > cpu_products.most_dotted_rows(product), cpu_products.in_dots)
    elif rows <= cpu_products.FEW_ROWS:
        found.insert(0, cpu_products.in_sweeps)
    return found


def _is_worth_mirroring(product: Product) -> bool:
    """Whether it is a large product of a matrix and its own transpose."""
    is_large = product.rows >= 4 * cpu_products.GANG and product.depth >= _LEAST_MIRRORED_DEPTH
    is_plain = product.unfolding is None and product.c is None
    return is_large and is_plain and views.are_same_elements(product.a, operands.transposed(product.b))


def _by_halves(job: Job, product: Product) -> None:
    """The result is symmetric, so its lower left quarter is a copy."""
    a, b, _, out = product[:4]
    half = pieces(product.rows, 2 * cpu_products.GANG) * cpu_products.GANG
    first, second = slice(None, half), slice(half, None)
    for rows, columns in ((first, first), (first, second), (second, second)):
        multiply(job, product._replace(a=a[..., rows, :], b=b[..., columns], out=out[..., rows, columns]))
    operands.copy_into(job, out[..., second, first], operands.transposed(out[..., first, second]))


def multiply(job: Job, product: Product, library: Method | None = None) -> None:
    """Chooses a method and computes the product. Without `autotune`, a library that is given is used."""
    turned = _turned(product)
    if library is None and (span := long_sums.span_for(job, turned, candidates(job, turned)[0])):
        return long_sums.in_pieces(job, product, span, _multiply_whole)
    return _multiply_whole(job, product, library)


def _turned(product: Product) -> Product:
    """Lanes run along the columns, so a product with few of those is turned."""
    is_turned = product.unfolding is None and product.columns < min(product.rows, LANES // 2)
    return product.transposed() if is_turned else product


def _multiply_whole(job: Job, product: Product, library: Method | None = None) -> None:
    if library is None and job.tuning.walks and _is_worth_mirroring(product):
        return _by_halves(job, product)
    turned = _turned(product)
    options = [(method, turned) for method in candidates(job, turned)]
    if library is not None:
        options.append((library, product))  # it is timed last, since its threads may spin afterwards
    timed = autotuning.fastest(job, options) if settings.autotune and not settings.deterministic else None
    method, product = timed or options[0 if library is None else -1]
    method(job, product)
