"""The pure part of manycore: a function, argument types and a target in, code out."""
