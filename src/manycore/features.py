"""What a device may be able to do. A feature is absent unless its back end declares it."""

FEATURES = {
    "ieee": "+, -, *, / and sqrt are rounded as IEEE 754 says, and denormals are kept",
    "float64": "float64 and complex128",
    "int64": "64-bit integers",
    "float16": "arrays of float16 and bfloat16",
    "atomics64": "atomics on 64-bit integers and floats",
    "pointers": "memory has addresses, so arrays have `.ptr`",
    "host_memory": "kernels work on the host's own memory, in place",
    "pinned_memory": 'memory="pinned"',
    "unified_memory": 'memory="unified"',
}
