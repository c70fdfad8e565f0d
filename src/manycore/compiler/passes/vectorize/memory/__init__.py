"""A gang's accesses to memory. `accesses` has the general forms, and the other modules have faster special ones."""
