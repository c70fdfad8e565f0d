"""Emitters: each writes the IR in one family of languages."""
