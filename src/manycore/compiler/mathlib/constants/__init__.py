"""The constants and polynomials of each float format, under the same names."""
