"""Turns the atomic additions of an adjoint into plain updates, gathers and reductions, where that is cheaper."""
