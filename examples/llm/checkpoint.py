"""Reads a model's files, from a folder or from the Hugging Face hub."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401 (it gives NumPy the bfloat16 that safetensors asks for)
import numpy as np
import safetensors
import tokenizers
from jinja2.sandbox import ImmutableSandboxedEnvironment

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# tokenizers 1.0 changed its interface, and transformers still holds an environment to the one before.
_COMPILES = hasattr(tokenizers.Tokenizer, "compile")
_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors"]


class Checkpoint:
    """Files that are missing or damaged are an `OSError` or a `ValueError`."""

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self.folder = Path(model).expanduser()
        if not self.folder.is_dir():
            try:
                self.folder = Path(huggingface_hub.snapshot_download(model, allow_patterns=_FILES))
            except (OSError, ValueError) as error:
                raise OSError(f"{model!r} is no folder, and the hub didn't give it: {error}") from error
        self.config = self._json("config.json")
        try:
            tokenizer = tokenizers.Tokenizer.from_str(self._text("tokenizer.json"))
            self.tokenizer = tokenizer.compile() if _COMPILES else tokenizer
            files = [safetensors.safe_open(path, "numpy") for path in self.folder.glob("model*.safetensors")]
        except Exception as error:  # neither library has a class of its own for all of these
            raise ValueError(f"the tokenizer or the weights in {self.folder} can't be read: {error}") from error
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118 (it is no dict)

    def _text(self, name: str) -> str:
        return (self.folder / name).read_text("utf-8-sig")

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads(self._text(name))
        except ValueError as error:
            raise ValueError(f"{self.folder / name} is not JSON: {error}") from None

    def weight(self, name: str) -> np.ndarray:
        key = f"{name}.weight"
        if key not in self._files:
            raise ValueError(f"no model*.safetensors in {self.folder} has the tensor {key}")
        return self._files[key].get_tensor(key)

    def decoder(self, prompt: list[int]) -> Callable[[int], str | None]:
        """Gives the text that each next token adds, or None in the middle of a character."""
        if _COMPILES:
            return self.tokenizer.decode_stream(prompt, skip_special_tokens=True).step
        return functools.partial(
            tokenizers.decoders.DecodeStream(prompt, skip_special_tokens=True).step, self.tokenizer
        )

    def chat(self, message: str) -> list[int]:
        """The tokens of a user's message in the model's chat format, up to where the answer starts."""
        settings = self._json("tokenizer_config.json") if (self.folder / "tokenizer_config.json").exists() else {}
        has_file = (self.folder / "chat_template.jinja").exists()
        template = self._text("chat_template.jinja") if has_file else settings.get("chat_template")
        if not isinstance(template, str):
            raise ValueError(f"the model in {self.folder} has no chat template, so it can only continue a text")
        marks = {name: settings.get(name) or "" for name in ("bos_token", "eos_token")}
        marks = {name: mark["content"] if isinstance(mark, dict) else mark for name, mark in marks.items()}
        renderer = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
        text = renderer.render(messages=[{"role": "user", "content": message}], add_generation_prompt=True, **marks)
        return self.tokenizer.encode(text, add_special_tokens=False).ids
