"""What is made of the limits that wgpu claims for an adapter."""

from types import SimpleNamespace

import pytest


@pytest.mark.parametrize(
    ("api", "claimed", "bindings", "items"), [("Metal", 31, 29, 256), ("Metal", 8, 8, 256), ("D3D12", 2**20, 998, 1024)]
)
def test_only_what_the_api_can_keep_is_promised(vulkan, api, claimed, bindings, items):
    from manycore.backends.wgpu import discovery

    limits = vulkan.native.limits | {
        "max-storage-buffers-per-shader-stage": claimed,
        "max-bindings-per-bind-group": 1000,
        "max-compute-invocations-per-workgroup": 1024,
        "max-compute-workgroup-size-x": 1024,
    }
    adapter = discovery._describe(SimpleNamespace(limits=limits, info=vulkan.native.info, features=set()), api)
    assert discovery.storage_bindings(adapter) == bindings
    assert adapter.limits.group_items == adapter.limits.group_shape[2] == items
