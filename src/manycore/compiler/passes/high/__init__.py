"""The passes that lower the high level, after those of `compiler.expansion`."""
