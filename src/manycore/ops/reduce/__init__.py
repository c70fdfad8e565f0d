"""Reductions, scans, histograms and `compress`."""
