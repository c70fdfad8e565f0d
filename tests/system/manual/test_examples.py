"""Runs the manual's code, and compares what it prints. pages.py says how a block is marked."""

import ast
import doctest
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mocks import drivers
from tests.mocks.level_zero.conftest import toolkit  # noqa: F401
from tests.system.manual.pages import PAGES, ROOT, Block

RUNNER = Path(__file__).with_name("run_blocks.py")
PEERS = ROOT / ".peers/venv/bin/python"
IMPORTS = "import numpy as np\nimport manycore as mc\n"  # the README says that the pages assume these
RUNS = [(page, on) for page in PAGES.values() for on in dict.fromkeys(block.on for block in page.blocks)]


def python_on(on, request, folder):
    """The command that starts Python there, and its variables. Skips the test if there is no such place."""
    if on == "peers":
        if not PEERS.exists():
            pytest.skip("needs the peers: run benchmarks/install_peers.sh")
        caches = {"WARP_CACHE_PATH": str(folder), "TI_OFFLINE_CACHE": "0"}
        return [PEERS], {"NUMBA_ENABLE_CUDASIM": "1", "TI_SKIP_VERSION_CHECK": "ON", **caches}
    if on == "triton":
        if importlib.util.find_spec("triton") is None:
            pytest.skip("needs Triton: run `pip install triton`")
        return [sys.executable], {"TRITON_INTERPRET": "1"}
    if on in ("cuda", "hip", "level_zero"):
        if on == "level_zero":
            request.getfixturevalue("toolkit")
        else:
            drivers.require(on)
        return [sys.executable, ROOT / "tests/mocks" / on / "launch.py", sys.executable], {}
    if on is not None:
        request.getfixturevalue("require_backend")(on)
    return [sys.executable], {"MANYCORE_BACKENDS": ",".join(filter(None, ["debug", on]))}


def differences(blocks, folder, python, variables):
    paths = [folder / f"line_{block.line}.py" for block in blocks]
    for block, path in zip(blocks, paths, strict=True):
        path.write_text(block.code, encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if name != "MANYCORE_DEVICE"} | variables
    done = subprocess.run([*python, RUNNER, *paths], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for block, path in zip(blocks, paths, strict=True):
        output = path.with_suffix(".out").read_text(encoding="utf-8").replace(str(path), "example.py")
        raised = path.with_suffix(".raised")
        if block.output is not None:
            shows_error = "Error: " in block.output
            if raised.exists() != shows_error or not matches(block.output, output):
                yield f"The block at line {block.line} gave:\n{output}"
        elif raised.exists():
            yield f"The block at line {block.line} raised:\n{raised.read_text(encoding='utf-8')}"


def matches(shown, output):
    return doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS)


@pytest.mark.parametrize(("page", "on"), RUNS, ids=str)
def test_the_examples_run(page, on, request, tmp_path):
    blocks = [block for block in page.blocks if block.on == on]
    if on != "peers":
        blocks = [block for block in page.blocks if block.on in (None, on) and block.line <= blocks[-1].line]
        if "import manycore" not in blocks[0].code:
            blocks.insert(0, Block(0, IMPORTS, None))
    if found := list(differences(blocks, tmp_path, *python_on(on, request, tmp_path))):
        pytest.fail("\n".join(found), pytrace=False)


def test_a_wrong_example_is_noticed(tmp_path):
    blocks = [
        Block(1, "x = 1; print(x, 2)", None, "1 ...\n"),
        Block(2, "print(x)", None, "2\n"),
        Block(3, "x / 0", None),
        Block(4, "x / 0", None, "ZeroDivisionError: division by zero\n"),
        Block(5, "print(x); x / 0", None, "1\n...\n"),
    ]
    found = differences(blocks, tmp_path, [sys.executable], {})
    assert [int(text.split()[4]) for text in found] == [2, 3, 5]


@pytest.mark.parametrize("page", [page for page in PAGES.values() if page.blocks], ids=str)
def test_each_kernel_is_launched(page):
    """Until then it isn't compiled, so running its block would show nothing."""
    nodes = [node for block in page.blocks for node in ast.walk(ast.parse(block.code))]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    kernels = {node.name for node in functions if any("mc.kernel" in ast.unparse(d) for d in node.decorator_list)}
    methods = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "mc"}
    assert kernels <= methods | {node.id for node in nodes if isinstance(node, ast.Name)}


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_no_block_escapes(page):
    others = [fence for fence in page.fences if fence.info not in ("sh", "toml", "text output")]
    assert [fence.map[0] + 1 for fence in others] == [block.line for block in page.blocks]
