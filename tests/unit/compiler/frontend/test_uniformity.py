"""Only uniform conditions may decide whether a barrier is reached."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.frontend.test_errors import underlined
from tests.unit.compiler.support import load, translate

HEAD = """
def sync(): mc.barrier()
def clamp(v, limit):
    if v > limit:
        return limit
    return v
def kernel(table, out, n):
 row, i = mc.global_id(0), mc.global_id(1)
 out[i] = 0
 """

SAFE = [
    "if n > 0 and len(out) > mc.group_id(1): sync()",
    "if row > n: return\n sync()",
    "for k in range(table[mc.group_id(1)]): sync()",
    "while mc.group_any(out[i] > 0): sync()",
    "if mc.group_broadcast(i, n) > mc.group_sum(i): sync()",
    "if clamp(n, 3) > 1: sync()",
    "out[i] = clamp(i, n)\n sync()",
    "if i > n: raise ValueError\n sync()",
    "assert i < n, f'{i}'\n sync()",
    "for k in range(n):\n  sync()\n  if i > k: continue\n  out[i] = k",
    "for k in range(n):\n  if i > k: break\n sync()",
    "for k in range(n):\n  for j in range(i):\n   if j > 2: break\n  sync()",
    "if n:\n  if i: return\n  out[i] = 1\n else: sync()",
    "if n:\n  if i: return\n  out[i] = 1\n  return\n sync()",
    "sync()\n if i > n: return\n out[i] = 1",
    "v = n\n if i: out[i] = v\n if v: sync()",
]

# With the condition to blame.
UNSAFE = [
    ("if i < n: sync()", "i < n"),
    ("if i >= n: return\n sync()", "i >= n"),
    ("v = i < n and mc.group_any(True)", "i < n"),
    ("v = mc.group_sum(1) if i else 0", "i"),
    ("for k in range(i): sync()", "range(i)"),
    ("while out[0] > 0: sync()", "out[0] > 0"),
    ("if table[i]: sync()", "table[i]"),
    ("if mc.group_scan(1) > 2: sync()", "mc.group_scan(1) > 2"),
    ("if mc.atomic_add(out, 0, 1): sync()", "mc.atomic_add(out, 0, 1)"),
    ("s = mc.shared(1, int)\n s[0] = 1\n if s[0]: sync()", "s[0]"),
    ("for k in range(n):\n  sync()\n  if i == k: break", "i == k"),
    ("for k in range(n):\n  if i == k: continue\n  sync()", "i == k"),
    ("for k in range(n):\n  if i == k: return\n sync()", "i == k"),
    ("for k in range(i):\n  if n: return\n sync()", "range(i)"),
    ("for k in range(n):\n  if i == k: break\n else: sync()", "i == k"),
    ("for k in range(n):\n  if i == k: break\n  if n > 2: return\n sync()", "i == k"),
    ("for k in range(n):\n  if i: return\n  else: break\n sync()", "i"),
    ("v = 0\n if i: v = 1\n if v: sync()", "v"),
    ("if clamp(i, n) == 0: sync()", "clamp(i, n) == 0"),
    ("k = 0\n while k < i: k += 1\n if k: sync()", "k"),
    ("k = 0\n for _ in range(i): k += 1\n if k: sync()", "k"),
    ("u = v = 0\n for _ in range(n):\n  if u: sync()\n  u, v = v, i", "u"),
    ("v = table if i else table[1:]\n for _ in v: sync()", "v"),
]


def check(tmp_path, body):
    kernel = load(tmp_path, HEAD + body).kernel
    return translate(kernel, np.zeros(8, int), np.zeros(8, int), 3, rank=2, group=(1, 8))


@pytest.mark.parametrize("body", SAFE)
def test_accepted(tmp_path, body):
    assert check(tmp_path, body).program.cooperative


@pytest.mark.parametrize(("body", "culprit"), UNSAFE)
def test_refused(tmp_path, body, culprit):
    with pytest.raises(mc.CompileError, match="guard the access instead") as caught:
        check(tmp_path, body)
    assert underlined(str(caught.value)) == culprit
