"""The same kernels, written by hand for each peer. These modules run in the environment under .peers/."""
