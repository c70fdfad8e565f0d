"""What can be told of a program without changing it."""
