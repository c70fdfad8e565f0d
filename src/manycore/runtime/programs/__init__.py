"""Programs that are written in a device's own language."""
