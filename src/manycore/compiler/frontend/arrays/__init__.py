"""Subscripts, iteration, structured arrays, and work on whole arrays of constant shape."""
