"""Emitters: each spells the IR in one family of languages."""
