"""All that the CUDA and HIP back ends have in common. Each supplies a `context.CudalikeContext` and a compiler."""
