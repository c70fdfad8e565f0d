"""What objects, times and labelled arrays mean in a kernel. Each is a `Composite`, which the front end asks."""

from manycore.compiler.frontend.composites.labelled import LabelledArray
from manycore.compiler.frontend.composites.objects import Marked, Object
from manycore.compiler.frontend.composites.times import Times
from manycore.compiler.frontend.types.composites import Composite
from manycore.lang import packed

Composite.by_packing.update(
    {
        packed.Attributes: Object,
        packed.Labelled: LabelledArray,
        packed.Ticks: Times,
        packed.Packed: Marked,
    }
)
