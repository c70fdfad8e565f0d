"""Makes kernels that have run for long faster, by timing other schedules on their own launches."""
