"""Answers a message, or continues a text, with a small language model."""

import argparse
import sys
import time

import manycore as mc
from examples.llm.checkpoint import DEFAULT_MODEL, Checkpoint
from examples.llm.model import Model

_TYPES = ("float32", "bfloat16", "float16")


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m examples.llm", description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--raw", action="store_true", help="continue the prompt, with no chat format around it")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a folder, or a name on the hub (%(default)s)")
    parser.add_argument("--device", help="as in cpu, cuda:0 or vulkan (the default device)")
    parser.add_argument("--dtype", choices=_TYPES, default="float32", help="of the activations (%(default)s)")
    parser.add_argument("--weights", choices=_TYPES, help="the type to keep the weights in (the checkpoint's)")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate (%(default)s)")
    parser.add_argument("--temperature", type=float, default=0, help="above 0 it samples (0, which is greedy)")
    parser.add_argument("--top-k", type=int, help="sample among so many of the likeliest tokens (all)")
    parser.add_argument("--top-p", type=float, default=1, help="sample within this much probability (1)")
    parser.add_argument("--seed", type=int, help="makes sampling repeat")
    return parser.parse_args(arguments)


def run(options: argparse.Namespace) -> None:
    with mc.device(options.device or mc.current_device()):
        checkpoint = Checkpoint(options.model)
        model = Model(checkpoint, options.dtype, options.weights)
    prompt = checkpoint.tokenizer.encode(options.prompt).ids if options.raw else checkpoint.chat(options.prompt)
    sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
    text_of, times = checkpoint.decoder(prompt), []
    for token in model.generate(prompt, options.tokens, **sampling):
        print(text_of(token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if len(times) > 2:  # the first two wait for the compiler
        rate = (len(times) - 2) / (times[-1] - times[1])
        print(f"{len(times)} tokens, {rate:.1f} a second on {model.device}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    try:
        run(parse_options(arguments))
    except (mc.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
