"""Reads a GPT-2 checkpoint in Hugging Face's layout, from the hub or from a folder."""

import json
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401  With it NumPy, and so safetensors, knows bfloat16.
import numpy as np
import safetensors
import safetensors.numpy
import tokenizers

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# Options that would change the mathematics, with the values that are implemented.
FIXED_OPTIONS = {
    "model_type": ["gpt2"],
    "activation_function": ["gelu_new", "gelu_pytorch_tanh"],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    "tie_word_embeddings": [True],
}


class InputError(Exception):
    """A mistake of the user's, which needs no traceback."""


@dataclass(frozen=True)
class Config:
    layers: int
    heads: int
    width: int
    inner_width: int
    positions: int
    vocabulary: int
    epsilon: float = 1e-5
    end_token: int | None = None

    def weight_shapes(self):
        width, inner = self.width, self.inner_width
        shapes = {"wte.weight": (self.vocabulary, width), "wpe.weight": (self.positions, width)}
        parts = {
            "ln_1": (width,),
            "attn.c_attn": (width, 3 * width),
            "attn.c_proj": (width, width),
            "ln_2": (width,),
            "mlp.c_fc": (width, inner),
            "mlp.c_proj": (inner, width),
        }
        named = {f"h.{layer}.{part}": shape for layer in range(self.layers) for part, shape in parts.items()}
        for name, shape in (named | {"ln_f": (width,)}).items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        return shapes


def find_folder(model):
    """The folder `model`, or else the one that the hub's model of that name is downloaded to."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        import huggingface_hub

        try:
            folder = Path(huggingface_hub.snapshot_download(str(model), allow_patterns=FILES))
        except Exception as error:  # The client's errors have no common base.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"'{model}' is no folder, and cannot be had from Hugging Face: {cause}") from error
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"'{model}' lacks {' and '.join(missing)}")
    return folder


def read_config(folder):
    path = folder / "config.json"
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path} holds no JSON object")
    for name, allowed in FIXED_OPTIONS.items():
        if fields.get(name, allowed[0]) not in allowed:
            raise InputError(f"{path} has {name} = {fields[name]!r}, and this example needs {allowed[0]!r}")

    def count(name):
        if type(fields.get(name)) is not int or fields[name] < 1:
            raise InputError(f"{path} needs a positive integer for {name}, and has {fields.get(name)!r}")
        return fields[name]

    width, epsilon = count("n_embd"), fields.get("layer_norm_epsilon", 1e-5)
    if width % count("n_head") != 0:
        raise InputError(f"in {path}, n_head does not divide n_embd")
    if not isinstance(epsilon, int | float):
        raise InputError(f"{path} needs a number for layer_norm_epsilon, and has {epsilon!r}")
    return Config(
        layers=count("n_layer"),
        heads=count("n_head"),
        width=width,
        inner_width=count("n_inner") if fields.get("n_inner") else 4 * width,
        positions=count("n_positions"),
        vocabulary=count("vocab_size"),
        epsilon=float(epsilon),
        end_token=fields.get("eos_token_id"),
    )


def read_weights(folder, config):
    """Float32 arrays, by the names of `Config.weight_shapes`."""
    path = folder / "model.safetensors"
    try:
        stored = {name.removeprefix("transformer."): array for name, array in safetensors.numpy.load_file(path).items()}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    for name, shape in config.weight_shapes().items():
        if name not in stored:
            raise InputError(f"{path} has no weight {name}")
        if stored[name].shape != shape:
            raise InputError(f"in {path}, {name} has shape {stored[name].shape}, and config.json calls for {shape}")
    return {name: np.asarray(stored[name], "float32") for name in config.weight_shapes()}


def read_tokenizer(folder):
    path = folder / "tokenizer.json"
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From version 1.0 on.
    except Exception as error:  # The library raises no narrower type.
        raise InputError(f"{path} cannot be read: {error}") from error
