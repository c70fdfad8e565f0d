import json
import shutil

import numpy as np
import pytest

import manycore as mc

pytest.importorskip("transformers")

import tokenizers
import torch
import transformers

from examples.llm import model as llm
from examples.llm.__main__ import main
from examples.llm.checkpoint import Checkpoint

PROMPT = [3, 14, 15, 9, 26, 5, 35]


def greedy(folder, prompt, count):
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return peer.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)[0, len(prompt) :].tolist()


def test_32_greedy_tokens_are_those_of_transformers():
    checkpoint, message = Checkpoint(), "Why is the sky blue? Answer at length."
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    prompt = checkpoint.chat(message)
    turns = [{"role": "user", "content": message}]
    assert prompt == tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
    with mc.device("cpu"):
        found = list(llm.Model(checkpoint).generate(prompt, 32))
    assert len(found) == 32
    assert found == greedy(checkpoint.folder, prompt, 32)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of a model with random weights, which any device runs quickly."""
    folder = tmp_path_factory.mktemp("tiny") / "modèle 1"
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=40, num_hidden_layers=2, initializer_range=0.3, **sizes)
    config.eos_token_id = None
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder, max_shard_size="40KB")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"é{n}": n for n in range(40)}, "é0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def edited(folder, copy, **changes):
    """A copy whose configuration has a BOM and CRLFs too."""
    shutil.copytree(folder, copy)
    config = json.loads((folder / "config.json").read_text()) | changes
    (copy / "config.json").write_text(json.dumps(config, indent="\t"), "utf-8-sig", newline="\r\n")
    return str(copy)


def test_every_device_gives_the_same_tokens(tiny, device, monkeypatch):
    monkeypatch.setattr(llm, "_CHUNK", 4)
    if device.backend == "debug":
        pytest.skip("interpreting a model takes minutes")
    with device:
        model = llm.Model(Checkpoint(str(tiny)))
    assert list(model.generate(PROMPT, 12)) == greedy(tiny, PROMPT, 12)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_narrow_types_stay_close(tiny, dtype):
    with mc.device("cpu"):
        models = [llm.Model(Checkpoint(str(tiny)), each, each) for each in ("float32", dtype)]
        wide, narrow = (llm.Conversation(model, 8).read(mc.asarray(PROMPT)).numpy() for model in models)
    assert narrow.dtype.name == dtype
    np.testing.assert_allclose(narrow.astype(np.float32), wide, atol=0.05 * abs(wide).max())


def test_the_command(tiny, tmp_path, capsys):
    def run(*options, model=str(tiny)):
        main(
            ["--raw", "--device", "cpu", "--model", model, "--tokens", "8", *options, " ".join(f"é{n}" for n in PROMPT)]
        )
        return [int(word[1:]) for word in capsys.readouterr().out.split()]

    expected = greedy(tiny, PROMPT, 8)
    assert run() == run("--temperature", "3", "--top-k", "1") == expected
    first, again, other = (run("--temperature", "3", "--top-p", "0.9", "--seed", seed) for seed in "112")
    assert expected != first == again != other
    stopping = edited(tiny, tmp_path / "copy", eos_token_id=[expected[2]])
    assert run(model=stopping) == expected[: expected.index(expected[2]) + 1]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"model_type": "gpt2"}, ["--raw"], "model_type is 'llama'.*'gpt2'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, ["--raw"], "'yarn'"),
        ({"num_hidden_layers": 3}, ["--raw"], "model.layers.2"),
        ({"rms_norm_eps": None}, ["--raw"], "rms_norm_eps"),
        ({"max_position_embeddings": 9}, ["--raw"], "at most 9"),
        ({}, [], "no chat template"),
        ({}, ["--raw", "--top-p", "2"], "top_p"),
    ],
)
def test_mistakes(tiny, tmp_path, changes, options, message):
    with pytest.raises(SystemExit, match=message):
        main(["--device", "cpu", "--model", edited(tiny, tmp_path / "copy", **changes), *options, "é1"])
