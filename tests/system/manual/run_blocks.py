"""`run_blocks.py FILE...` runs the files in one namespace, and writes what each printed or raised to FILE.out.

The peers' Python runs it too, so it imports nothing of manycore's.
"""

import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

paths = [Path(argument) for argument in sys.argv[1:]]
this, script = sys.modules["__main__"], ModuleType("__main__")
sys.modules["__main__"] = script
for path in paths:
    script.__file__ = str(path)
    with path.with_suffix(".out").open("w", encoding="utf-8") as output, redirect_stdout(output):
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(script))
        except Exception as error:
            print(*traceback.format_exception_only(error), sep="", end="")
            path.with_suffix(".raised").write_text(traceback.format_exc(), encoding="utf-8")
