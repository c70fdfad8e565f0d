"""The layers of a language model, other than its products."""
