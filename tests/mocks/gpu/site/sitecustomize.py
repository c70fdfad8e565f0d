"""Puts the recorder around the compiler in every Python process of a run, once that process imports it itself."""

import importlib.machinery
import os
import sys

COMPILERS = {"manycore.backends.cuda.nvrtc": "cuda", "manycore.backends.hip.hiprtc": "hip"}


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in COMPILERS or f"MOCK_{COMPILERS[name].upper()}" not in os.environ:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_wrap(module):
            import recorder

            load(module)
            module.run = recorder.around(COMPILERS[name], module)

        spec.loader.exec_module = load_and_wrap
        return spec


sys.meta_path.insert(0, Finder)
