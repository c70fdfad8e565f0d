"""The state of a translation, and the basic steps on symbolic values: conversions, branches, merges and loads."""
