"""From a call of a Python kernel to a launch: arguments, plans, builds and staging."""
