"""Chooses a schedule, and explains the choice."""
