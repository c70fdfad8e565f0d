"""Views of memory, the pools that it comes from, and memory of other libraries."""
