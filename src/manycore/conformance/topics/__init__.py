"""The cases, one module to a topic. Kernels here are written as users write them, without annotations."""
