"""The gradient fuzzer: reverse against forward mode, and both against differences in float64."""
