"""The emitter of WGSL from the IR, and how its kernels are launched.

`emit(program, target)` gives a plan with a general and a fast entry. An entry is not yet a shader: WGSL fixes the
group's size in the source, and assumes that no two bindings overlap. So `WgslEntry.link` finishes it for one group and
one assignment of arrays to slots, in which arrays of the same allocation share a slot.

| Binding of group 0 | Holds |
|---|---|
| 0 | A uniform buffer: the `TRAILER`, then the argument block of `compiler.signature` |
| 1 | The report buffer of `gpu.reports`, if the entry `reports` |
| 2 | The buffer of `scratch`, if the entry has large local arrays |
| 3 and up | The slots. An address in the block is a byte offset into the array's slot |

Axis 2 is the native x. A grid with more groups than the device allows is launched in pieces, each with its own trailer.
A chained shader's binding 0 holds `CHAIN_HEAD`, and then a trailer and block for each of its launches.
"""

from manycore.compiler.targets.wgsl.plan import FIRST_SLOT, TRAILER, WgslEntry, WgslPlan

__all__ = ["FIRST_SLOT", "TRAILER", "WgslEntry", "WgslPlan"]
