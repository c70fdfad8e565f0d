"""Ordinary code that suits gangs of work-items badly."""
