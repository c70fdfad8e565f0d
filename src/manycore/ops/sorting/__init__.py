"""`sort` and `argsort`. A folder named `sort` would hide the operator."""
