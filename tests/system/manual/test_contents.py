"""The manual names all that is public, and only what exists."""

import re

import pytest

import manycore as mc
import manycore.numpy as xp
from manycore.compiler import signature
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.passes import pipeline
from manycore.compiler.ir import sites
from manycore.compiler.passes import registry
from manycore.runtime.launch import parameters
from tests.system.manual.pages import PAGES, ROOT

README = PAGES[ROOT / "README.md"]
CURRENT = [page for page in PAGES.values() if page.path.name != "CHANGELOG.md"]  # which also names what is gone
TOUR = ("README.md", "CHANGELOG.md", "tutorial.md", "porting.md")  # these show names without defining them


def quoted(pages):
    return "\n".join(token.content for page in pages for token in page.inline("code_inline"))


def quoted_or_fenced(page):
    return "\n".join([quoted([page]), *(fence.content for fence in page.fences)])


def test_each_public_name_is_in_the_reference():
    text = quoted(page for page in PAGES.values() if page.path.name not in TOUR)
    assert [name for name in mc.__all__ if not re.search(rf"\bmc\.{name}\b", text)] == []


def test_each_operator_is_in_the_reference():
    text = quoted([PAGES[ROOT / "docs/reference/operators.md"]])
    assert [name for name in mc.ops.__all__ if not re.search(rf"^(mc\.ops\.)?{name}(\(|$)", text, re.MULTILINE)] == []


def test_each_name_of_the_namespace_is_in_the_reference():
    assert set(xp.__all__) - set(quoted([PAGES[ROOT / "docs/reference/numpy.md"]]).splitlines()) == set()


@pytest.mark.parametrize("page", CURRENT, ids=str)
def test_each_name_exists(page):
    owners = {"mc": mc, "mc.ops": mc.ops, "mc.settings": mc.settings}
    names = set(re.findall(r"\b(mc(?:\.ops|\.settings)?)\.(\w+)", page.text))
    assert [name for owner, name in names if name != "NAME" and not hasattr(owners[owner], name)] == []
    targets = re.findall(r"^make ([\w-]+)", quoted_or_fenced(page), re.MULTILINE)
    assert set(targets) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_links_lead_somewhere(page):
    def is_broken(link):
        file, _, anchor = link.partition("#")
        path = (page.path.parent / file).resolve() if file else page.path
        return not path.exists() or (anchor and anchor not in PAGES[path].anchors)

    assert list(filter(is_broken, page.links)) == []


@pytest.mark.parametrize("page", CURRENT, ids=str)
def test_each_path_exists(page):
    bases = (ROOT, ROOT / "src/manycore")
    folders = "|".join(path.name for base in bases for path in base.glob("[a-z]*/") if path.name != "build")
    paths = re.findall(rf"(?:^| )((?:{folders})/[\w./]*)", quoted_or_fenced(page), re.MULTILINE)
    assert [path for path in paths if not any((base / path).exists() for base in bases)] == []


def test_the_pages_that_the_code_names_exist():
    folders = ("src", "examples", "tools", "tests", "fuzz", "benchmarks")
    text = "".join(path.read_text(encoding="utf-8") for name in folders for path in (ROOT / name).rglob("*.py"))
    assert [page for page in re.findall(r"docs/[\w/-]+\.md", text) if ROOT / page not in PAGES] == []


def test_each_pass_is_described():
    text = quoted([PAGES[ROOT / "docs/internals/passes.md"]])
    assert {*registry.PASSES, *pipeline.PASSES} - set(text.splitlines()) == set()


def test_each_setting_is_described():
    text = quoted([PAGES[ROOT / "docs/reference/processes.md"]])
    assert {name for name in mc.settings.__annotations__ if name[0] != "_"} - set(text.splitlines()) == set()


def test_the_readme_lists_each_page():
    assert {str(page) for page in PAGES.values() if page is not README} - set(README.links) == set()


def test_the_layout_names_each_folder():
    folders = [path.parent for path in (ROOT / "src/manycore").glob("[!_]*/__init__.py")]
    folders += [path.parent for path in (ROOT / "src/manycore/compiler").glob("*/__init__.py")]
    text = PAGES[ROOT / "docs/internals/development.md"].text
    assert [folder.name for folder in folders if f"{folder.name}/" not in text] == []


@pytest.mark.parametrize(
    ("row", "value"),
    [
        ("Size, with helpers", f"{limits.MAX_STEPS:,} "),
        ("Those that are translated again", f"{limits.MAX_RETRACED_STEPS:,} "),
        ("Branches and loops", f"{limits.MAX_NESTING} "),
        ("Helpers inside", f"{limits.MAX_CALL_DEPTH} "),
        ("Depth of one expression", f"{limits.MAX_EXPRESSION_DEPTH}."),
        ("An array that is computed", f"{limits.MAX_ARRAY_AXES} axes; {limits.MAX_SCRATCH_BYTES >> 30} GiB"),
        ("Items of lists", f"{limits.MAX_LIST_CHOICES} "),
        ("Lists inside", f"{limits.MAX_LIST_DEPTH},"),
        ("`mc.local` arrays", f"{limits.MAX_LOCAL_BYTES // 1024} KiB"),
        ("Numbers in one", f"{sites.MAX_REPORT_VALUES} "),
        ("Bits in a computed constant", f"{limits.MAX_CONSTANT_BITS:,} "),
        ("Nesting of tuples", f"{signature.MAX_NESTING} "),
        ("Values in an `mc.Const`", f"{parameters.MAX_CONSTANT_ITEMS:,} "),
    ],
)
def test_the_stated_limits_are_the_real_ones(row, value):
    text = "".join(PAGES[ROOT / "docs/reference" / name].text for name in ("language.md", "runtime.md"))
    assert re.search(rf"^\| {re.escape(row)}[^|]*\| {re.escape(value)}", text, re.MULTILINE)
