"""What the GPU targets share: launch plans, grids, limits and the report format."""
