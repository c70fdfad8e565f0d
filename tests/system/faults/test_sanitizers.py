import shutil
import sys

import pytest

from tools import sanitize

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="it needs Linux and GCC")

# The file, what is right, the fault in its place, and what the sanitizer must say.
PLANTED = {
    "address": (
        "native/launch/streams.c",
        "(size_t)(block->use_count + 1) * sizeof(Use)",
        "(size_t)(block->use_count + 1) * sizeof(Use) - 8",
        "AddressSanitizer: heap-buffer-overflow",
    ),
    "thread": ("native/pool/threads.c", "_Atomic(work *) work;", "work *work;", "ThreadSanitizer: data race"),
}


@pytest.mark.parametrize("sanitizer", sanitize.SANITIZERS)
def test_the_native_modules_are_clean_and_a_planted_fault_is_found(sanitizer, tmp_path):
    sanitize.copy_sources(tmp_path)
    sanitize.build(tmp_path, sanitizer)
    clean = sanitize.hammer(tmp_path, sanitizer, "cpu", rounds=3)
    assert (clean.returncode, clean.stderr) == (0, "")

    name, right, wrong, report = PLANTED[sanitizer]
    text = (tmp_path / name).read_text()
    assert right in text
    (tmp_path / name).write_text(text.replace(right, wrong))
    sanitize.build(tmp_path, sanitizer)
    faulty = sanitize.hammer(tmp_path, sanitizer, "cpu", rounds=3)
    assert faulty.returncode and report in faulty.stderr
