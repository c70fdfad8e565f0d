"""Measures the wgpu back end against wgpu itself and hand-written WGSL, on the same driver.

python -m benchmarks.wgpu_backend [--device vulkan:0] [--only matmul launch] [--seconds 1]
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import wgpu

import manycore as mc
from benchmarks.catalogue import WORKLOADS, Launch
from benchmarks.peers import native
from benchmarks.peers.by_hand import KERNELS, Call, ours, race, time_kernels

LAUNCHES = 1000
GROUPS = {1: [(64,), (256,)], 2: [(8, 8), (16, 16), (4, 64), (1, 256)]}
# A row of more groups than this is folded onto the y axis.
LONGEST_ROW = 2**15

_SECTIONS = re.split(r"// == (\w+)\n", (Path(__file__).parent / "peers/wgsl/tuned.wgsl").read_text())
SOURCES = dict(zip(_SECTIONS[1::2], _SECTIONS[2::2], strict=True))


class ByHand:
    """One workload in hand-written WGSL, with one size of group."""

    def __init__(self, device: wgpu.GPUDevice, launch: Launch, group: tuple[int, ...]) -> None:
        values = native.parameters(launch)
        numbers = b"".join(value.tobytes() for value in values if not isinstance(value, np.ndarray))
        buffers = [device.create_buffer_with_data(data=numbers.ljust(64, b"\0"), usage="UNIFORM")]
        arrays = (value for value in values if isinstance(value, np.ndarray))
        buffers += [device.create_buffer_with_data(data=array, usage="STORAGE|COPY_SRC") for array in arrays]
        kinds = ["uniform", *["read-only-storage"] * (len(buffers) - 2), "storage"]
        layout = device.create_bind_group_layout(
            entries=[{"binding": n, "visibility": "COMPUTE", "buffer": {"type": kind}} for n, kind in enumerate(kinds)]
        )
        source = SOURCES[launch.name].replace("GROUP", ", ".join(map(str, group[::-1])))
        self.pipeline = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": device.create_shader_module(code=source.replace("WIDTH", f"{group[-1]}u"))},
        )
        entries = [{"binding": n, "resource": {"buffer": buffer}} for n, buffer in enumerate(buffers)]
        self.bindings = device.create_bind_group(layout=layout, entries=entries)
        self.counts = [size // step for size, step in zip(launch.axes("grid"), group, strict=True)][::-1]
        if self.counts[0] > LONGEST_ROW:
            self.counts = [LONGEST_ROW, self.counts[0] // LONGEST_ROW]
        self.device, self.output, self.like = device, buffers[-1], launch.output

    def submit(self) -> None:
        encoder = self.device.create_command_encoder()
        running = encoder.begin_compute_pass()
        running.set_pipeline(self.pipeline)
        running.set_bind_group(0, self.bindings)
        running.dispatch_workgroups(*self.counts)
        running.end()
        self.device.queue.submit([encoder.finish()])

    def run(self, times: int = 1) -> None:
        for _ in range(times):
            self.submit()
        self.device.queue.on_submitted_work_done_sync()

    def result(self) -> np.ndarray:
        return np.frombuffer(self.device.queue.read_buffer(self.output), self.like.dtype).reshape(self.like.shape)


def hand_written(device: wgpu.GPUDevice, launch: Launch, expected: np.ndarray) -> Iterator[tuple[str, Call]]:
    for group in [launch.axes("group")] if "group" in launch.geometry else GROUPS[len(launch.axes("grid"))]:
        variant = ByHand(device, launch, group)
        variant.run()
        if not WORKLOADS[launch.name].agrees(variant.result(), expected):
            raise SystemExit(f"the hand-written {launch.name} gave a wrong result")
        yield f"group {group}", variant.run


def time_launches(device: mc.Device, theirs: wgpu.GPUDevice, seconds: float) -> None:
    """Until the last of them is done. Repeats of one group share dispatches, and the larger launches can't."""
    for items, remark in ((64, "  (target: at most 0.33)"), (1024, "")):
        launch = Launch.of("triad", items)
        mine = ours(device, launch, WORKLOADS["triad"].reference(*launch.arguments), False, LAUNCHES)
        times = race({"ours": mine, "hand": partial(ByHand(theirs, launch, (64,)).run, LAUNCHES)}, seconds)
        print(
            f"{LAUNCHES} launches of {items} items: {1e3 * times['ours']:.1f} ms, or {1e3 * times['hand']:.1f} ms "
            f"with a submit each: {times['ours'] / times['hand']:.2f} of the time{remark}"
        )


def main(device: str, only: Sequence[str] = (), seconds: float = 1.0) -> None:
    chosen = only or [*KERNELS, "launch"]
    target = mc.device(device)
    print(f"\n{target}: {target.name}, {target.native.info['description']}")
    theirs = target.native.request_device_sync()
    if names := [name for name in chosen if name in WORKLOADS]:
        time_kernels(target, partial(hand_written, theirs), names, seconds, 1.3)
    if "launch" in chosen:
        time_launches(target, theirs, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", nargs="+", choices=[*KERNELS, "launch"], default=())
    parser.add_argument("--seconds", type=float, default=1.0, help="to spend timing each contender")
    options = parser.parse_args()
    main(options.device, options.only, options.seconds)
