"""examples/gpt2, on a tiny model of random weights and, where the hub can be reached, on distilgpt2."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

safetensors = pytest.importorskip("safetensors.numpy")
pytest.importorskip("tokenizers")
sys.path.append(str(Path(__file__).parents[1] / "examples/gpt2"))
import checkpoint  # noqa: E402
import generate  # noqa: E402
import model  # noqa: E402
import reference  # noqa: E402

FIELDS = {"n_layer": 2, "n_head": 3, "n_embd": 48, "n_positions": 70, "vocab_size": 1333}
# The table of tokens needs two buffers of this size.
SMALL_BUFFERS = {"max_storage_buffer_range": 200_000}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "config.json").write_text(json.dumps(FIELDS))
    generator, shapes = np.random.default_rng(0), checkpoint.read_config(folder).weight_shapes()
    weights = {
        f"transformer.{name}": generator.normal(0, 0.4, shape).astype("float16") for name, shape in shapes.items()
    }
    safetensors.save_file(weights, folder / "model.safetensors")
    words = {"type": "WordLevel", "vocab": {f"w{token}": token for token in range(1333)}, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": words}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.mark.parametrize("kind", ["cpu", "cuda", "vulkan"])
def test_the_logits_match_numpy_however_the_tokens_come(tiny, kind, monkeypatch):
    monkeypatch.setenv("STRATIR_SIMULATE", "cuda")
    monkeypatch.setattr(model, "MOST_ROWS", 24)
    config = checkpoint.read_config(tiny)
    weights = checkpoint.read_weights(tiny, config)
    compiled = model.Model(config, weights, {"kind": kind, **(SMALL_BUFFERS if kind == "vulkan" else {})})
    tokens = [1332, *np.random.default_rng(1).integers(0, 1333, 69).tolist()]
    expected = reference.logits(config, weights, tokens, last=70)
    for ends in ([13, 14, 62, 67, 68, 70], [1, 3]):
        compiled.reset()
        for end in ends:
            logits = compiled.feed(tokens[compiled.length : end])
            np.testing.assert_allclose(logits, expected[end - 1], atol=1e-4 * np.abs(expected).max())
    for bad, message in [([], "one token or more"), ([1333], "0 to 1332"), (tokens, "73 tokens")]:
        with pytest.raises(checkpoint.InputError, match=message):
            compiled.feed(bad)


def test_sampling_repeats_with_its_seed(tiny, capsys):
    for seed in "112":
        generate.main(
            ["w5 w9", "--model", str(tiny), "--tokens", "12", "--temperature", "3", "--seed", seed, "--check"]
        )
    first, same, other = capsys.readouterr().out.splitlines()
    assert first == same != other
    assert first.startswith("w5 w9 w")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("model.safetensors", None, "lacks model.safetensors"),
        ("model.safetensors", "a page of HTML", "model.safetensors cannot be read"),
        ("tokenizer.json", "{}", "tokenizer.json cannot be read"),
        ("config.json", "{", "cannot be read as JSON"),
        ("config.json", json.dumps(FIELDS | {"model_type": "bert"}), "model_type = 'bert'"),
        ("config.json", json.dumps(FIELDS | {"n_head": "3"}), "positive integer for n_head"),
        ("config.json", json.dumps(FIELDS | {"n_layer": 3}), "no weight h.2.ln_1"),
        ("config.json", json.dumps(FIELDS | {"n_embd": 96}), r"wte.weight has shape \(1333, 48\)"),
        ("config.json", json.dumps(FIELDS | {"n_positions": 4}), "3 tokens and 2 are to follow, but the model takes 4"),
    ],
)
def test_a_bad_folder_or_too_long_a_prompt_is_named(tiny, tmp_path, file, text, message):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / file).unlink()
    if text is not None:
        (folder / file).write_text(text)
    with pytest.raises(SystemExit, match=message):
        generate.main(["w1 w2 w3", "--model", str(folder), "--tokens", "2"])


def test_a_folder_that_is_not_there_is_named(tmp_path):
    with pytest.raises(SystemExit, match="absent' is no folder"):
        generate.main(["--model", str(tmp_path / "absent")])


def test_distilgpt2_continues_a_text(capsys):
    try:
        folder = checkpoint.find_folder("distilbert/distilgpt2")
    except checkpoint.InputError as error:
        pytest.skip(str(error))
    generate.main(["The best way to learn is", "--model", str(folder), "--tokens", "8", "--check"])
    assert capsys.readouterr().out == "The best way to learn is to learn from the mistakes you make.\n"
