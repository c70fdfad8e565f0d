"""A constant object's property is computed before the launch, so it is refused where it would miss a store."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import load, translate

SOURCE = """
import functools, types
TABLE = np.ones(4)

def head(a):
    return a[0]

class First:
    def __get__(self, instance, owner):
        return instance.u[0]

class Inner:
    __slots__ = ("w",)
    def __getitem__(self, k):
        return self.w[k]

class Base:
    @property
    def value(self):
        return self.u[0]

class State(Base):
    described = First()
    def __init__(self):
        self.u, self.x, self.inner = np.ones(4), np.arange(4.0), Inner()
        self.inner.w, self.listed, self.named, self.scale = self.u, [self.u], {{"u": self.u}}, 2
        self.flags = self.u.view(bool)
    def __call__(self, out):
        out[0] = 5
        out[1] = self.{name}
    def __getattr__(self, name):
        return self.u[0] if name == "fallback" else object.__getattribute__(self, name)
    def method(self):
        return self.u[0]
    @functools.cached_property
    def cached(self):
        return self.u[0]
    @property
    def middle(self):
        return self.u[1:-1]
    @property
    def value(self):
        return {value}

state = State()

def kernel(out):
    out[0] = 5
    out[1] = np.sum(state.{name})

def by_call(out):
    state(out)

def by_global():
    for k in range(len(TABLE)):
        state.u[0] = state.value + 1

def in_time(out):
    value = state.value
    out[0] = 5
    out[1] = value
"""
STALE = "is computed before the launch"
DEVICES = pytest.mark.parametrize("device", ["cpu", "debug"])


def module_of(folder, value="self.u[0]", name="value"):
    return load(folder, SOURCE.format(value=value, name=name))


@pytest.mark.parametrize(
    "value",
    [
        "self.u.sum()",
        "self.u * 2",
        "self.u[[0, 1]]",
        "self.x[: int(self.u[0])]",
        "self.x if self.u[0] > 1 else self.x[1:]",
        "len(self.u[self.u > 1])",
        "self.middle[0]",
        "self.method()",
        "head(self.u)",
        "self.inner[0]",
        "self.inner.w[0]",
        "self.listed[0][0]",
        "self.named['u'][0]",
        "getattr(self, 'u')[0]",
        "state.u[0]",
        "self.described",
        "self.cached",
        "super().value",
        "getattr(self, 'method')()",
        "self.flags[0]",
        "int(self.u[0])",
    ],
)
def test_a_property_that_would_miss_a_store_is_refused(tmp_path, value):
    module = module_of(tmp_path, value)
    with pytest.raises(mc.CompileError, match=rf"(?s)`state\.value` {STALE}.*np\.sum\(state\.value\)"):
        mc.kernel(module.kernel)(module.state.u, grid=1, device="cpu")


@pytest.mark.parametrize("name", ["described", "cached", "fallback"])
def test_so_is_any_other_computed_attribute(tmp_path, name):
    module = module_of(tmp_path, name=name)
    with pytest.raises(mc.CompileError, match=STALE):
        mc.kernel(module.kernel)(module.state.u, grid=1, device="cpu")


@DEVICES
@pytest.mark.parametrize("function", ["kernel", "by_call"])
def test_each_launch_looks_at_what_it_writes(tmp_path, function, device):
    module = module_of(tmp_path)
    kernel, out = mc.kernel(getattr(module, function)), np.ones(4)
    for _ in range(2):
        kernel(out, grid=1, device=device)
    assert out.tolist() == [5, 1, 1, 1]
    module.state.u, out[0] = out, 1
    if device == "debug":  # which runs the property
        kernel(out, grid=1, device=device)
        assert out.tolist() == [5, 5, 1, 1]
    else:
        with pytest.raises(mc.CompileError, match=STALE):
            kernel(out, grid=1, device=device)


@DEVICES
def test_a_store_in_the_same_loop_counts_and_a_later_one_does_not(tmp_path, device):
    module = module_of(tmp_path)
    with pytest.raises(mc.CompileError, match=STALE):
        mc.kernel(module.by_global)(grid=1, device=device)
    mc.kernel(module.in_time)(module.state.u, grid=1, device=device)
    assert module.state.u.tolist() == [5, 1, 1, 1]


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        ("self.scale / len(self.u) + self.u.shape[0] + self.inner.w.size + len(self.middle) + (self.u is None)", 0),
        ("{'a': self.scale}['a'] + len(self.listed)", 0),
        ("self.x[1] - self.x[0] + TABLE.max()", 2),
        ("self.u[:1]", 1),
        ("self.listed[0] if self.scale else self.middle.reshape(-1)", 1),
    ],
)
def test_what_no_store_can_change_is_still_a_constant_or_a_view(tmp_path, value, hidden):
    ours, theirs = (module_of(tmp_path, value) for _ in range(2))
    assert len(translate(ours.kernel, ours.state.u).hidden) == hidden
    theirs.kernel(theirs.state.u)
    mc.kernel(ours.kernel)(ours.state.u, grid=1, device="cpu")
    assert ours.state.u.tolist() == theirs.state.u.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "return getattr(self.held, name)",
        "return self.items.get(name)",
        "if name in self.items: return self.items[name]",
    ],
)
def test_what_an_object_only_passes_on_is_never_stale(tmp_path, body):
    source = f"""
        import types
        class Settings:
            items = dict(u=np.zeros(2), dt=0.5)
            held = types.SimpleNamespace(**items)
            def __getattr__(self, name):
                {body}
        settings = Settings()
        def kernel():
            for k in range(len(settings.u)):
                settings.u[k] += settings.dt
        """
    module = load(tmp_path, source)
    mc.kernel(module.kernel)(grid=1, device="cpu")
    assert module.settings.u.tolist() == [0.5, 0.5]
