"""One emitter of C from the IR, with a dialect table for each of OpenCL C, CUDA and HIP, and how to launch it.

`emit(program, target)` gives the source of one module and its `CPlan`. A back end compiles the source with the
dialect's `options`, keeps `plan.pack(binary)` in the cache, and later needs only `CPlan.unpack` to launch.

**Entries.** A module has the kernels `plan.general` and `plan.fast`, which may be the same one. They take the same
parameters. The fast one is right if `plan.guard` holds over the whole grid (native/include/evaluator.h) and, where
`plan.needs_disjoint`, the block's `DISJOINT_WORD` is set. `plan.choose(words)` makes that choice. On a CPU the fast one
may have a variant, `plan.whole`, which lacks the test for the grid's edge and may have wider vectors. Where
`plan.serial`, each group is launched as one work-item. On a GPU its variant is `plan.jammed`, for the fewer
threads that `unroll_and_jam` describes, or `plan.rows`, for the more threads that `row_sharing` describes.

**Parameters.** A launch passes the argument block of `compiler.signature` and then a trailer of 64-bit words:

| Word | Meaning |
|---|---|
| 0 to 2 | The origin: the grid position of this piece's first work-item, on axes 0 to 2. A multiple of the group |
| 3 | The tag, `reports.tag(kernel, serial)`. The pieces of a launch share it, and the next launch has another |
| 4 | Not in OpenCL: the address of the report buffer. Unused unless the entry `reports` |
| 5 | Not in OpenCL: 0, or the address of a completion counter, which counts the finished fault records |

The completion counter has 32 bits and lies in mapped host memory. The fault slots then lie behind it, at their usual
offset, and the report buffer need only hold its header.

- CUDA and HIP: each word is one 8-byte parameter, so the block and the trailer are the parameter buffer. The entries
  are `extern "C"`, and use no dynamic shared memory and no header.
- OpenCL: the block and the trailer are one struct, passed by value. Then come the report buffer, and one `cl_mem` for
  each global buffer. An address in the block is a byte offset into that `cl_mem`. Any that is unused may be NULL.

**Grids.** Axis 2 is the native x, and axis 0 the native z. A cooperative kernel is launched with `plan.group`. Any
other takes any group: `pick_group` suggests one, the grid is rounded up to it, and work-items beyond the grid return
at once. `split_grid` cuts a grid that has more groups than the device allows into pieces, each a native launch.

**Faults and prints** go to the report buffer, which `gpu.reports` describes and decodes.
"""

from manycore.compiler.targets.c.cuda import CUDA
from manycore.compiler.targets.c.dialect import CTarget, Dialect
from manycore.compiler.targets.c.hip import HIP
from manycore.compiler.targets.c.module import brief_version, emit
from manycore.compiler.targets.c.opencl import NVIDIA_OPENCL, OPENCL
from manycore.compiler.targets.c.plan import CEntry, CPlan

__all__ = ["CUDA", "HIP", "NVIDIA_OPENCL", "OPENCL", "CEntry", "CPlan", "CTarget", "Dialect", "brief_version", "emit"]
