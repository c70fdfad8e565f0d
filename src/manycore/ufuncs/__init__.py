"""`mc.vectorize`: users' own functions of elements, applied to whole arrays as NumPy's ufuncs are."""
