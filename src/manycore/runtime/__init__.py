"""Everything above the back-end contract. It knows no vendor."""
