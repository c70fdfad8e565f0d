"""The passes that lower the high level, in the order of `pipelines.LOWERING`."""
