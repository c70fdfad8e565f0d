"""Runs random kernels on every target, against CPython. It exits with 1 if any differs."""

from __future__ import annotations

import argparse
import json
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path

from fuzz import campaign, targets
from fuzz.campaign import Record
from fuzz.generator import generate
from fuzz.gradients.judging import GradientJudge
from fuzz.judging import Judge
from fuzz.shrinking import shrink
from fuzz.targets import Target


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("seeds", type=seed_range, nargs="?", default=range(0), help="one seed, or FIRST:END")
    add("--replay", type=Path, metavar="FILE", help="run this case, and no seeds")
    add("--targets", nargs="+", metavar="NAME", help="such as cpu:avx2 or vulkan:0; by default all that are here")
    add("--rotate", action="store_true", help="give each kernel to one target, drawn by weight, and not to all")
    add("--small", action="store_true", help="write shorter kernels, of the same forms, for smaller grids")
    add("--large", action="store_true", help="write only long or deep kernels, and not one in 50")
    add("--gradients", action="store_true", help="check derivatives against each other and against differences")
    add("--log", type=Path, help="note each seed in this file, skip those that it has, and report on all of them")
    add("--failures", type=Path, default=Path("build/fuzz"), help="the folder for the cases that differ")
    add("--shrink", type=int, default=400, metavar="ATTEMPTS", help="for each of those cases; 0 leaves them whole")
    add("--give-up", type=int, default=10, metavar="COUNT", help="stop once so many seeds have differed")
    add("--show", action="store_true", help="print the cases, and run nothing")
    return parser


def _read(log: Path | None) -> list[Record]:
    return [Record(**json.loads(line)) for line in log.read_text().splitlines()] if log and log.exists() else []


def _source(seed: int, options: argparse.Namespace) -> str:
    return generate(seed, small=options.small, large=options.large, smooth=options.gradients)


def _try_seed(seed: int, judge: Judge, chosen: list[Target], options: argparse.Namespace) -> Record:
    start = time.process_time()
    source, record, differing = _source(seed, options), Record(seed), []
    for target, verdict in campaign.verdicts(seed, source, judge, chosen, options.rotate):
        record.statuses[target.name], record.seconds[target.name] = verdict.status, round(verdict.seconds, 4)
        if verdict.status == "differed":
            print(f"\nSeed {seed} differs on {target.name}: {verdict.detail}", flush=True)
            differing.append(target)
    record.seconds["oracle"] = round(judge.oracle_seconds(source), 4)
    record.seconds["generator"] = round(time.process_time() - start, 4)
    if differing:
        path = options.failures / f"seed_{seed}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(shrink(source, differing[0], options.shrink, type(judge)) if options.shrink else source)
        print(f"The case is in {path}", flush=True)
    return record


def _try_seeds(judge: Judge, chosen: list[Target], options: argparse.Namespace) -> list[Record]:
    done, records = {record.seed for record in _read(options.log)}, []
    with suppress(KeyboardInterrupt):
        for seed in (seed for seed in options.seeds if seed not in done):
            records.append(record := _try_seed(seed, judge, chosen, options))
            if options.log:
                options.log.parent.mkdir(parents=True, exist_ok=True)
                with options.log.open("a") as log:
                    log.write(json.dumps(asdict(record)) + "\n")
            if len(records) % 1000 == 0:
                print(f"Seed {seed} is done.", flush=True)
            if record.differed and sum(each.differed for each in records) >= options.give_up:
                break
    return _read(options.log) or records  # another process may share the log


def _replay(source: str, judge: Judge, chosen: list[Target]) -> bool:
    verdicts = {target.name: judge.verdict(source, target) for target in chosen}
    for name, verdict in verdicts.items():
        print(f"{name}: {verdict.status} {verdict.detail}".rstrip())
    return any(verdict.status == "differed" for verdict in verdicts.values())


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.show:
        print(*(_source(seed, options) for seed in options.seeds), sep="\n")
        return 0
    present = {target.name: target for target in targets.available()}
    if absent := [name for name in options.targets or () if name not in present]:
        parser.error(f"there is no target {absent[0]} here, only {', '.join(present)}")
    if options.replay and not options.replay.is_file():
        parser.error(f"there is no file {options.replay}")
    if not (options.seeds or options.replay or options.log):
        parser.error("give seeds, a case to replay, or a log to report on")
    with ExitStack() as stack:
        judge = stack.enter_context(closing(GradientJudge() if options.gradients else Judge()))
        chosen = [stack.enter_context(closing(present[name])) for name in options.targets or present]
        if options.replay:
            return int(_replay(options.replay.read_text("utf-8-sig"), judge, chosen))
        records = _try_seeds(judge, chosen, options)
    print(f"\n{campaign.report(records)}")
    return int(any(record.differed for record in records))


if __name__ == "__main__":
    sys.exit(main())
