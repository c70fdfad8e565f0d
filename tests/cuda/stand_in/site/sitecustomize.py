"""Puts the recorder around NVRTC in every Python process of a run, once that process imports NVRTC itself."""

import importlib.machinery
import sys


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "manycore.backends.cuda.nvrtc":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_wrap(module):
            import recorder

            load(module)
            module.run = recorder.around(module, module.run)

        spec.loader.exec_module = load_and_wrap
        return spec


sys.meta_path.insert(0, Finder)
