"""The passes that differentiate a program of the high level. Only a gradient loads them."""
