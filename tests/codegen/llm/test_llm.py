"""Tiny language models, built here, against a plain implementation of them."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from aiesim import load_device
from benchmarks import plain_llama
from codegen.llm.config import read_config
from codegen.llm.files import ModelFiles
from codegen.llm.generation import greedy_logits
from codegen.llm.programs import Deployment
from codegen.llm.weights import quantised

LLAMA = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 51,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 64,
    "tie_word_embeddings": True,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def write_model(folder, shards=1, **changes):
    config = {**LLAMA, **changes}
    hidden, wide, words = (
        config[key] for key in ("hidden_size", "intermediate_size", "vocab_size")
    )
    shapes = {"model.embed_tokens.weight": (words, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (words, hidden)
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        for name, rows in {"q": hidden, "k": hidden // 2, "v": hidden // 2, "o": hidden}.items():
            shapes[f"{layer}.self_attn.{name}_proj.weight"] = (rows, hidden)
            if config["model_type"] == "qwen2" and name != "o":
                shapes[f"{layer}.self_attn.{name}_proj.bias"] = (rows,)
        for name, shape in {
            "gate": (wide, hidden),
            "up": (wide, hidden),
            "down": (hidden, wide),
        }.items():
            shapes[f"{layer}.mlp.{name}_proj.weight"] = shape
        for name in ("input", "post_attention"):
            shapes[f"{layer}.{name}_layernorm.weight"] = (hidden,)
    random = np.random.default_rng(0)
    weights = {
        key: (random.standard_normal(shape) / 6 + ("norm" in key)).astype(ml_dtypes.bfloat16)
        for key, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    files = {key: f"part{at % shards}.safetensors" for at, key in enumerate(weights)}
    if shards == 1:
        files = dict.fromkeys(weights, "model.safetensors")
    else:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    for file in set(files.values()):
        save_file({key: weights[key] for key in weights if files[key] == file}, folder / file)
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(words)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return config, weights


def dequantised(weights):
    def rounded(matrix):
        levels, scales = quantised(matrix.reshape(len(matrix), -1, 8 if "o_proj" in key else 32))
        return (levels.astype(np.float32) * scales[..., None].astype(np.float32)).reshape(
            matrix.shape
        )

    found = {}
    for key, array in weights.items():
        found[key] = rounded(array) if "proj.weight" in key or "lm_head" in key else array
    return found


@pytest.mark.parametrize(
    ("changes", "format"),
    [
        ({"model_type": "mistral", "sliding_window": 4, "rope_scaling": LLAMA3_ROPE}, "bf16"),
        ({"model_type": "qwen2", "tie_word_embeddings": False, "num_hidden_layers": 1}, "q4"),
    ],
)
def test_the_logits_follow_a_plain_implementation(tmp_path, changes, format):
    config, weights = write_model(tmp_path, shards=2, **changes)
    files, prompt = ModelFiles(tmp_path), [3, 14, 15, 9, 26]
    deployment = Deployment(read_config(files.config()), load_device("npu1"), format, "exact")
    found = list(greedy_logits(deployment, files.checkpoint(), prompt, 4))
    tokens = [*prompt, *(int(each.argmax()) for each in found[:-1])]
    weights = dequantised(weights) if format == "q4" else weights
    expected = plain_llama.logits(config, weights, tokens)[len(prompt) - 1 :]
    assert min(map(plain_llama.cosine, found, expected)) > 0.9995


def test_4_bits_err_by_at_most_a_step():
    groups = np.random.default_rng(0).standard_normal((50, 32)).astype(np.float32)
    groups[0] = 0
    levels, scales = (each.astype(np.float32) for each in quantised(groups))
    assert (abs(levels * scales[:, None] - groups) <= 1.05 * abs(scales[:, None])).all()


def test_the_command_generates_text_and_times_both_programs(cli, tmp_path):
    config, weights = write_model(tmp_path / "tiny", num_hidden_layers=1)
    finished = cli("llm", "tiny", "--prompt", "w3 w14 w15", "--tokens", 2, "--out", "out")
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    expected = plain_llama.logits(config, weights, [3, 14, 15, report["token_ids"][0]])[2:]
    assert report["token_ids"] == expected.argmax(1).tolist()
    assert report["text"] == "".join(f" w{token}" for token in report["token_ids"])
    assert finished.out.startswith(f"w3 w14 w15{report['text']}\n")
    assert "after a prompt of 3 tokens" in " ".join(finished.out.split())
    stored = sum(array.nbytes for array in weights.values())
    assert (
        report["decode"]["dram_read_bytes"] >= report["decode"]["memory_bytes"]["weights"] >= stored
    )
    assert (tmp_path / "out" / "decode" / "report.html").exists()


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"model_type": "gpt2"}, [], "the model_type 'gpt2' is not modelled"),
        ({"rope_scaling": {"type": "yarn"}}, [], "the rope_scaling 'yarn' is not modelled"),
        ({"hidden_act": "gelu"}, [], 'hidden_act: "gelu" is not modelled'),
        ({"quantization_config": {"bits": 4}}, [], "quantization_config is not modelled"),
        ({"hidden_size": "wide"}, [], "hidden_size: input should be a valid integer"),
        ({"num_key_value_heads": 3}, [], "4 attention heads cannot share 3"),
        ({}, ["--context", 65], "the context would be 65 tokens"),
        ({}, ["--tokens", 3], "give --prompt too"),
        ({}, ["--prompt", " "], "the prompt has no tokens"),
        ({"vocab_size": 52}, ["--prompt", "w1"], "config.json implies [52, 64]"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(cli, tmp_path, changes, arguments, message):
    write_model(tmp_path / "tiny")
    (tmp_path / "tiny" / "config.json").write_text(json.dumps({**LLAMA, **changes}))
    finished = cli("llm", "tiny", *arguments)
    assert finished.status == 2
    assert message in finished.err


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_truncated_file_is_named(cli, tmp_path, name):
    write_model(tmp_path / "tiny")
    path = tmp_path / "tiny" / name
    path.write_bytes(path.read_bytes()[:100])
    finished = cli("llm", "tiny", "--prompt", "w1")
    assert (finished.status, name in finished.err) == (2, True)
