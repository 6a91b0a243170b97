"""GPT-2 on a device. It is compiled once, and its weights and its cache of keys and values stay on the device."""

import concurrent.futures
import math
import os
from types import SimpleNamespace

import numpy as np
import operators
from checkpoint import InputError

import stratir
from stratir import te

# A long prompt goes through in parts, which keeps them in the CPU's cache and skips most of attention's masked half.
MOST_ROWS = 144
ROW_MULTIPLE = 12  # So that only the last part has a ragged tile.


def vocabulary_pieces(config, panel, most_bytes):
    """How many tokens each piece of the table holds, padding included, if a buffer may take `most_bytes`."""
    panels = -(-config.vocabulary // panel)
    most_panels = max(1, most_bytes // (4 * config.width * panel))
    count = -(-panels // most_panels)
    return [-(-panels // count) * panel] * count


class Model:
    def __init__(self, config, weights, target="cpu"):
        self.config, self.length = config, 0
        self.device = stratir.device(stratir.Target(target).kind)
        limits = [stratir.Target(target).options, self.device.properties]
        most_bytes = min(limit.get("max_storage_buffer_range", 2**62) for limit in limits)
        panel = operators.panel_for(stratir.Target(target))
        pieces = vocabulary_pieces(config, panel, most_bytes)

        def compile_one(function):
            module = stratir.build(stratir.autoschedule(function, target), target)
            module.compile()
            return module

        # The C compiler takes most of the time, so operators are built side by side.
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            pending = [
                {name: pool.submit(compile_one, function) for name, function in functions.items()}
                for functions in (operators.all_operators(config, rows, pieces, panel) for rows in (te.var("rows"), 1))
            ]
            pending[0]["project"] = pending[1]["project"] = pool.submit(
                compile_one, operators.project(config, pieces[0], panel)
            )
            self.for_many, self.for_one = (
                SimpleNamespace(**{name: built.result() for name, built in modules.items()}) for modules in pending
            )
        self._place_weights(weights, pieces, panel)
        self._activations = {}

    def _place_weights(self, weights, pieces, panel):
        config = self.config

        def place(array, is_matrix=False):
            return stratir.tensor(operators.in_panels(array, panel) if is_matrix else array, self.device)

        def pair(name):
            weight = weights[f"{name}.weight"]
            return place(weight, weight.ndim == 2), place(weights[f"{name}.bias"])

        table = np.pad(weights["wte.weight"], ((0, sum(pieces) - config.vocabulary), (0, 0)))
        self._pieces = [place(piece.T, is_matrix=True) for piece in np.split(table, len(pieces))]
        self._logits = [np.empty((1, size), "float32") for size in pieces]
        self._places, self._last_norm = place(weights["wpe.weight"]), pair("ln_f")
        parts = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
        self._layers = [[pair(f"h.{layer}.{part}") for part in parts] for layer in range(config.layers)]
        shapes = operators.cache_shapes(config, panel)
        self._cache = [[place(np.zeros(shape, "float32")) for shape in shapes] for _ in self._layers]
        self._last = stratir.empty((1, config.width), device=self.device)

    def _activations_for(self, rows):
        if rows not in self._activations:
            width = self.config.width
            widths = (width, width, width, 3 * width, self.config.inner_width)
            self._activations = {rows: [stratir.empty((rows, size), device=self.device) for size in widths]}
        return self._activations[rows]

    def _run_layers(self, run, tokens):
        x, x_attended, y, mixed, inner = self._activations_for(len(tokens))
        total = self.length + len(tokens)
        run.embed(tokens, total, self._places, *self._pieces, x)
        for (norm_1, mix, merge, norm_2, expand, contract), cache in zip(self._layers, self._cache, strict=True):
            run.normalize(x, *norm_1, y)
            run.mix(y, *mix, mixed)
            run.remember(mixed, total, *cache)
            run.attend(mixed, total, *cache, y)
            run.merge(y, *merge, x, x_attended)
            run.normalize(x_attended, *norm_2, y)
            run.expand(y, *expand, inner)
            run.contract(inner, *contract, x_attended, x)
        run.normalize_last(x, *self._last_norm, self._last)
        self.length = total

    def reset(self):
        """Forget the tokens so far."""
        self.length = 0

    def feed(self, tokens):
        """Add tokens to those so far, and give the logits of the next one."""
        config = self.config
        if len(tokens) == 0 or not all(0 <= token < config.vocabulary for token in tokens):
            raise InputError(f"the model takes one token or more, each from 0 to {config.vocabulary - 1}")
        if self.length + len(tokens) > config.positions:
            raise InputError(f"that makes {self.length + len(tokens)} tokens, and the model takes {config.positions}")
        tokens = np.array(tokens, "int32")
        rows = math.ceil(len(tokens) / math.ceil(len(tokens) / MOST_ROWS) / ROW_MULTIPLE) * ROW_MULTIPLE
        for part in np.split(tokens, range(rows, len(tokens), rows)):
            run = self.for_one if len(part) == 1 else self.for_many
            self._run_layers(run, part)
        for piece, logits in zip(self._pieces, self._logits, strict=True):
            run.project(self._last, piece, logits)
        return np.concatenate(self._logits, axis=1)[0, : config.vocabulary]
