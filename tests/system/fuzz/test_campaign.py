"""The fuzzer's own bookkeeping, and its command line."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fuzz.__main__ import main
from fuzz.campaign import Record, longest_run
from fuzz.generator import generate
from fuzz.running import Request
from fuzz.targets import Target


def test_a_run_ends_at_a_difference_or_a_gap_and_counts_only_what_ran():
    def longest(**statuses):
        return longest_run(Record(int(seed[1:]), {"cpu": status}) for seed, status in statuses.items())

    assert longest(s0="agreed", s1="refused", s2="faulted alike") == 2
    assert longest(s0="agreed", s1="differed", s2="agreed", s3="agreed") == 2
    assert longest(s4="agreed", s0="agreed", s1="agreed", s3="agreed") == 2
    assert longest_run([Record(0, {"cpu": "agreed", "vulkan:0": "differed"})]) == 0


def test_a_log_resumes_and_reports_on_all_its_seeds(tmp_path, capsys):
    log = tmp_path / "log.jsonl"
    log.write_text(json.dumps({"seed": 0, "statuses": {"cpu": "differed"}, "seconds": {}}) + "\n")
    assert main(["0:3", "--targets", "cpu", "--log", str(log)]) == 1
    assert [json.loads(line)["seed"] for line in log.read_text().splitlines()] == [0, 1, 2]
    assert "Seeds that differed: 0\nThe longest run without a difference: 2 kernels" in capsys.readouterr().out


def test_an_unknown_target_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["0", "--targets", "cpu:6502"])
    assert "there is no target cpu:6502" in capsys.readouterr().err


def test_a_seed_gives_the_same_case_in_any_process():
    command, root = [sys.executable, "-m", "fuzz", "0:40", "--show"], Path(__file__).parents[3]
    shown = subprocess.check_output(command, cwd=root, env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert shown == "".join(generate(seed) + "\n" for seed in range(40))


def test_cases_span_the_language():
    nodes = [node for seed in range(1000) for node in ast.walk(ast.parse(generate(seed)))]
    syntax = {type(node).__name__ for node in nodes}
    assert syntax >= {"While", "Break", "Continue", "Lambda", "NamedExpr", "Raise", "Assert", "MatMult", "Slice"}
    called = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert called >= {"barrier", "shared", "local", "group_scan", "group_broadcast", "atomic_add", "atomic_min"}
    assert called >= {"bfloat16", "complex64", "uint64", "bitcast", "Array", "dtype"}


def test_a_hang_is_a_failure_and_the_target_recovers():
    endless = "def kernel():\n    while True:\n        pass\ndef arguments(*_):\n    return {}\nLAUNCHES = [((1,),)]\n"
    target = Target("oracle", "oracle", patience=0.3)
    try:
        assert "the process ended" in target.run(Request(endless)).failure
        target.patience = 60
        assert target.run(Request(endless.replace("True", "False"))).results[0].fault == ""
    finally:
        target.close()
