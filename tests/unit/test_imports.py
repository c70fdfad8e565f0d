import graphlib

import grimp


def test_no_module_is_in_an_import_cycle():
    """import-linter compares siblings, so it misses a cycle through a package's own `__init__.py`."""
    graph = grimp.build_graph("manycore", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # a CycleError names the modules
    assert order.index("manycore.runtime.memory.views") < order.index("manycore.array.array")
