"""The results as Markdown, padded so that it also reads well in a terminal."""

from collections.abc import Iterator
from typing import Any

from benchmarks.catalogue import SETS, TITLES, KernelSet
from benchmarks.targets import Figure, Races, speed_up


def table(header: list[str], rows: list[list[str]], numeric: range = range(0)) -> str:
    """`numeric` holds the columns that are set to the right."""
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * (width - 1) + (":" if column in numeric else "-") for column, width in enumerate(widths)]

    def line(row: list[str]) -> str:
        padded = [(cell.rjust if at in numeric else cell.ljust)(widths[at]) for at, cell in enumerate(row)]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [cells[0], rule, *cells[1:]]))


def milliseconds(entry: dict[str, Any]) -> str:
    if "seconds" not in entry:
        return "FAILED"
    value = 1e3 * entry["seconds"]
    return f"{value:.3g}" if value < 1 else f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def race_table(kernels: KernelSet, races: Races) -> str:
    names = [name for name in kernels.workloads if name in races]
    runners = list(races[names[0]])
    rows = []
    for name in names:
        found = speed_up(races[name], kernels.rivals)
        verdict = [f"{found[0]:.2f}", TITLES[found[1]]] if found else ["", ""]
        rows.append([name, *(milliseconds(races[name][runner]) for runner in runners), *verdict])
    header = ["Kernel", *(TITLES[runner] for runner in runners), "Speed-up", "Over"]
    return table(header, rows, numeric=range(1, len(header) - 1))


def figure_table(figures: list[Figure]) -> str:
    rows = [[f.title, "" if f.value is None else f"{f.value:.2f}", f.target, f.verdict, f.detail] for f in figures]
    return table(["Figure", "Measured", "Target", "Verdict", "From"], rows, numeric=range(1, 2))


def failures(races: Races) -> list[str]:
    return [
        f"{name}, {TITLES[runner]}: {entry['error']}"
        for name, entries in races.items()
        for runner, entry in entries.items()
        if "error" in entry
    ]


def sections(machine: str, races: Races, figures: list[Figure]) -> Iterator[str]:
    yield machine
    for kernels in SETS.values():
        if races.keys() & kernels.workloads.keys():
            yield f"### {kernels.title}, in milliseconds\n\n{race_table(kernels, races)}"
    if figures:
        yield f"### Against the targets\n\n{figure_table(figures)}"
    if failed := failures(races):
        yield "### Failures\n\n" + "\n".join(f"- {line}" for line in failed)


def markdown(machine: str, races: Races, figures: list[Figure]) -> str:
    return "\n\n".join(sections(machine, races, figures)) + "\n"
