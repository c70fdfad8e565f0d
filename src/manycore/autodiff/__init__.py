"""Gradients of functions of arrays. Nothing here is imported until one is asked for."""
