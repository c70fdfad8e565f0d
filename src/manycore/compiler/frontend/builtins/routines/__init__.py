"""NumPy's functions that are built on the others: the prelude's routines, views, and `out=` and `dtype=`."""
