"""A call of each function of the namespace, as an expression in `xp`, `axis` and the operands of `inputs.py`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.namespace.inputs import Layout


class Call(NamedTuple):
    family: str
    text: str
    in_torch: str  # the same text, unless PyTorch spells it otherwise

    @property
    def name(self) -> str:
        found = re.search(r"xp\.([\w.]+)\(", self.text)
        return found[1] if found else "indexing"

    @property
    def is_cubic(self) -> bool:
        return self.name in ("cov", "corrcoef") or self.text == "xp.matmul(m, m)"

    def suits(self, layout: Layout) -> bool:
        """Whether a layout means anything to this call that the plain sizes don't."""
        if layout.dtype == "float32" and len(layout.shape) == 1 and not layout.view:
            return True
        names = set(re.findall(r"\w+", self.text))
        if self.family in ("views", "linalg") or (self.family == "fft" and layout.dtype[0] == "i"):
            return False
        if layout.dtype[0] == "i":
            return self.family != "maths" and bool(names & {"x", "i"})
        if layout.dtype == "float16" and self.is_cubic:
            return False  # NumPy takes seconds
        if layout.dtype != "float32":
            return bool(names & {"x", "gaps", "near_one", "over_one", "z", "m", "zm"})
        if layout.view:
            return self.family != "maths" and bool(names & {"x", "gaps", "near_one", "z", "i", "b", "m"})
        return "axis" in names


# Each line has names, and the arguments for each of them. After a `|` comes PyTorch's call, with `@` for the name.
_TABLE = {
    "arithmetic": """
        abs ceil deg2rad fabs floor isfinite isinf isnan nan_to_num negative rad2deg (x)
        positive (x) | x.clone()
        conj (z) | xp.conj_physical(z)
        reciprocal rint round sign signbit square trunc (x)
        add copysign divide equal floor_divide fmax fmin fmod greater greater_equal isclose less less_equal (x, y)
        maximum minimum multiply nextafter not_equal remainder subtract (x, y)
        floor_divide remainder bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift (i, j)
        bitwise_invert (i) | xp.bitwise_not(i)
        logical_and logical_or logical_xor (b, c)
        logical_not (b)
        multiply (z, z)
        multiply (x, 3)
        add (m, v)
        clip (x, y, 50)
        where (b, x, y)
    """,
    "maths": """
        acos asin asinh atan atanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2 sin sinh sqrt tan tanh (x)
        acosh (over_one)
        atan2 hypot logaddexp pow (x, y)
        abs angle exp (z)
    """,
    "creation": """
        arange (size)
        ones zeros (size, dtype=xp.float32)
        full ((size,), 2.0, dtype=xp.float32)
        eye identity (side, dtype=xp.float32)
        linspace (0, 1, size) | xp.linspace(0, 1, size, dtype=xp.float64)
        ones_like zeros_like (x)
        full_like (x, 2)
        array copy (x) | x.clone()
        ascontiguousarray (m.T) | m.T.contiguous()
        astype (x, xp.float64) | x.to(xp.float64, copy=True)
        astype (x, xp.float16) | x.to(xp.float16, copy=True)
        tril triu (m)
        logspace (0, 1, size) | xp.logspace(0, 1, size, dtype=xp.float64)
        indices ((side, side))
        fromfunction (xp.add, (side, side))
        tril_indices triu_indices (side) | tuple(xp.@(side, side))
        diag (v)
        meshgrid (v, v) | [each.contiguous() for each in xp.meshgrid(v, v, indexing="xy")]
    """,
    "joining": """
        concat stack ((x, y), axis)
        column_stack dstack hstack vstack ((x, y))
        append (x, y) | xp.cat((x, y))
        roll (x, 3, axis)
        tile (x, (2,))
        repeat (x, 2, axis) | xp.repeat_interleave(x, 2, axis)
        repeat (x, j) | xp.repeat_interleave(x, j)
        pad (m, 1) | xp.nn.functional.pad(m, (1, 1, 1, 1))
        pad (m, 1, "reflect") | xp.nn.functional.pad(m[None], (1, 1, 1, 1), "reflect")[0]
    """,
    "reductions": """
        sum mean argmin argmax count_nonzero ptp (x, axis)
        min max (x, axis) | xp.a@(x, axis)
        var std (x, axis) | xp.@(x, axis, correction=0)
        all any (b, axis)
        any (none, axis)
        all (x, axis)
        prod cumprod nanprod nancumprod (near_one, axis)
        cumsum (x, axis)
        cumulative_sum (x, axis=axis) | xp.cumsum(x, axis)
        cumulative_prod (near_one, axis=axis) | xp.cumprod(near_one, axis)
        diff (x, axis=axis)
        nansum nanmean nanvar nanstd nanmin nanmax nanargmin nanargmax nancumsum (gaps, axis)
        maximum.accumulate (x, axis) | xp.cummax(x, axis)[0]
        bitwise_xor.reduce (i, axis)
        allclose (x, x)
        array_equal (x, x)
        trace (m)
        average (x, axis, y)
        gradient (x, axis=axis) | xp.gradient(x, dim=axis)[0]
        trapezoid (x, axis=axis)
    """,
    "searching": """
        nonzero (b) | xp.nonzero(b, as_tuple=True)
        argwhere (b)
        unravel_index (places, (side, side))
        flatnonzero (b) | xp.nonzero(b.ravel())[:, 0]
        compress (keep, x, axis) | x[(slice(None),) * axis + (keep,)]
        take (x, places, axis) | xp.index_select(x, axis, places)
        take_along_axis (x, each_place, axis) | xp.gather(x, axis, each_place)
        searchsorted (knots, x)
        isin (i, j[:4])
        isin (x, knots)
        interp (x, knots, v)
        bincount (bins)
        bincount (bins, x)
        histogram (x, 100)
    """,
    "indexing": """
        = x[b]
        = (t := y + 0, xp.copyto(t, x, where=b))[0]
        = (t := m + 0, xp.fill_diagonal(t, 1))[0] | (m + 0).fill_diagonal_(1)
        = x[places]
        = assigned(y, b, 1)
        = assigned(y, places, x)
        = added(xp, v, bins % side, x) | v.clone().index_add_(0, bins % side, x)
    """,
    "sorting": """
        sort (x, axis) | xp.sort(x, axis)[0]
        sort (i, axis) | xp.sort(i, axis)[0]
        argsort (x, axis=axis, stable=True) | xp.argsort(x, dim=axis, stable=True)
        median (x, axis) | xp.quantile(x, 0.5, axis)
        quantile (x, 0.3, axis)
        percentile (x, 30, axis) | xp.quantile(x, 0.3, axis)
        nanmedian (gaps) | xp.nanquantile(gaps, 0.5)
        nanquantile (gaps, 0.3)
        nanpercentile (gaps, 30) | xp.nanquantile(gaps, 0.3)
        unique (x)
        unique (i)
        unique_all (x)
        unique_values (x) | xp.unique(x)
        unique_counts (x) | xp.unique(x, return_counts=True)
        unique_inverse (x) | xp.unique(x, return_inverse=True)
    """,
    "products": """
        matmul (m, m)
        matmul (m, v)
        matmul (stack, stack)
        dot (v, m) | v.matmul(m)
        inner (m, v)
        vdot (x, y)
        vdot (z, z)
        vecdot (x, y, axis=axis) | xp.linalg.vecdot(x, y, dim=axis)
        outer kron (v, v)
        cov corrcoef (m)
        convolve correlate (x, v[:32])
        polyval (v[:4], x)
        cross (xyz, uvw) | xp.linalg.cross(xyz, uvw)
        tensordot (m, m)
        einsum ("ij,ij->i", m, m)
        linalg.vector_norm linalg.norm (x, axis=axis)
    """,
    "linalg": """
        linalg.cholesky linalg.slogdet linalg.inv linalg.eigvalsh linalg.svdvals linalg.matrix_rank (spd)
        linalg.qr linalg.eigh linalg.svd linalg.eig linalg.eigvals linalg.pinv (spd)
        linalg.cholesky linalg.det linalg.inv linalg.eigvalsh (stack)
        linalg.solve linalg.lstsq (spd, v)
        linalg.solve (stack, stack)
        linalg.matrix_power (spd, 3)
        linalg.cond (spd)
        linalg.multi_dot ((m, m, v))
        linalg.matrix_norm linalg.trace (m)
        linalg.outer (v, v)
    """,
    "fft": """
        fft.fft fft.ifft fft.irfft fft.hfft (z, None, axis)
        fft.rfft fft.ihfft (x, None, axis)
        fft.fft2 fft.ifft2 fft.fftn fft.ifftn fft.irfft2 fft.irfftn (zm)
        fft.rfft2 fft.rfftn (m)
        fft.fftshift fft.ifftshift (x, axis)
        fft.fftfreq fft.rfftfreq (size) | xp.@(size, dtype=xp.float64)
    """,
    "views": """
        asarray atleast_1d atleast_2d from_dlpack ndim ravel shape size squeeze empty_like (x)
        empty (size)
        real imag (z)
        diagonal linalg.diagonal (m)
        matrix_transpose linalg.matrix_transpose (m) | m.mT
        permute_dims (m, (1, 0)) | m.permute(1, 0)
        moveaxis swapaxes (m, 0, 1)
        broadcast_arrays (m, v) | xp.broadcast_tensors(m, v)
        broadcast_to (v, (side, side))
        broadcast_shapes ((side, 1), (side,))
        expand_dims (x, 0) | x.unsqueeze(0)
        flip (x)
        fliplr flipud rot90 (m)
        ix_ (bins, bins)
        reshape (x, (side, side))
        split array_split (x, 2) | xp.chunk(x, 2)
        unstack (m[:4]) | m[:4].unbind()
    """,
}

# They only ask about types, or leave the device.
UNTIMED = {"asnumpy", "can_cast", "finfo", "iinfo", "iscomplexobj", "isdtype", "isscalar", "issubdtype"}
UNTIMED |= {"promote_types", "result_type"}


def _read(family: str, line: str) -> Iterator[Call]:
    ours, _, theirs = (part.strip() for part in line.partition(" | "))
    if ours.startswith("="):
        yield Call(family, ours[2:], theirs or ours[2:])
        return
    names, _, arguments = ours.partition("(")
    for name in names.split():
        text = f"xp.{name}({arguments}"
        yield Call(family, text, theirs.replace("@", name) or text)


CALLS = [
    call for family, lines in _TABLE.items() for line in lines.strip().splitlines() for call in _read(family, line)
]


def chosen(patterns: list[str]) -> list[Call]:
    """The calls whose name or family is matched by one of some regular expressions, or else all."""
    pattern = re.compile("|".join(patterns) or ".*")
    return [call for call in CALLS if pattern.fullmatch(call.name) or pattern.fullmatch(call.family)]
