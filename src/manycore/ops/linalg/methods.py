"""Which of our kernels suit a product."""

from __future__ import annotations

from typing import Any

from manycore import lang, settings
from manycore.ops.jobs import Job
from manycore.ops.linalg import autotuning, cpu_products, gpu_products, long_sums
from manycore.ops.linalg.product import Method, Product
from manycore.ops.linalg.steps import LANES, add_product, fused, pick, store

_SHALLOW = 8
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


def multiply(job: Job, product: Product, library: Method | None = None) -> None:
    """Chooses a method and computes the product. Without `autotune`, a library that is given is used."""
    if library is None and long_sums.should_cut(job, product):
        return long_sums.in_pieces(job, product, multiply)
    # Lanes run along the columns, so a product with few of those is turned.
    is_turned = product.unfolding is None and product.columns < min(product.rows, LANES // 2)
    turned = product.transposed() if is_turned else product
    options = [(method, turned) for method in candidates(job, turned)]
    if library is not None:
        options.append((library, product))  # it is timed last, since its threads may spin afterwards
    timed = autotuning.fastest(job, options) if settings.autotune and not settings.deterministic else None
    method, product = timed or options[0 if library is None else -1]
    method(job, product)
