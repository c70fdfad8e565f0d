"""Times `manycore.numpy` against NumPy and PyTorch."""
