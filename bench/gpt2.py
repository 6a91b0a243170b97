"""GPT-2's tokens a second, for a prompt and for decoding, beside PyTorch eager on the same number of threads."""

import argparse
import collections
import contextlib
import os
import sys
import time
from pathlib import Path

import harness
import machine
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/gpt2"))
import checkpoint


class TorchModel:
    """Fused attention, a cache that is allocated once, and the logits of the last token alone, as in our model."""

    def __init__(self, config, weights):
        import torch

        self.torch, self.config, self.length = torch, config, 0
        self.weights = {name: torch.from_numpy(array.copy()) for name, array in weights.items()}
        self.cache = torch.zeros(config.layers, 2, 1, config.heads, config.positions, config.width // config.heads)

    def feed(self, tokens):
        torch, config, weights = self.torch, self.config, self.weights
        functional, rows, start = torch.nn.functional, len(tokens), self.length
        self.length = total = start + rows

        def norm(x, name):
            return functional.layer_norm(
                x, x.shape[1:], weights[f"{name}.weight"], weights[f"{name}.bias"], config.epsilon
            )

        def linear(x, name):
            return torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])

        with torch.inference_mode():
            x = weights["wte.weight"][torch.tensor(tokens)] + weights["wpe.weight"][start:total]
            for index, cache in enumerate(self.cache):
                mixed = linear(norm(x, f"h.{index}.ln_1"), f"h.{index}.attn.c_attn")
                mixed = mixed.view(1, rows, 3, config.heads, -1).permute(2, 0, 3, 1, 4)
                cache[:, :, :, start:total] = mixed[1:]
                attended = functional.scaled_dot_product_attention(
                    mixed[0], *cache[:, :, :, :total], is_causal=rows > 1
                )
                x += linear(attended.transpose(1, 2).reshape(rows, -1), f"h.{index}.attn.c_proj")
                inner = linear(norm(x, f"h.{index}.ln_2"), f"h.{index}.mlp.c_fc")
                x += linear(functional.gelu(inner, approximate="tanh"), f"h.{index}.mlp.c_proj")
            return functional.linear(norm(x[-1:], "ln_f"), weights["wte.weight"])[0].numpy()


class Server:
    def __init__(self, _):
        self.model = None

    def load(self, folder):
        """Gives the seconds that it takes to compile the model and to place its weights."""
        self.config = checkpoint.read_config(Path(folder))
        weights = checkpoint.read_weights(Path(folder), self.config)
        start = time.perf_counter()
        if os.environ["BENCH_SIDE"] == "torch":
            self.model = TorchModel(self.config, weights)
        else:
            from model import Model

            self.model = Model(self.config, weights)
        return time.perf_counter() - start

    def _tokens(self, count):
        return np.random.default_rng(0).integers(0, self.config.vocabulary, count).tolist()

    def _least_time(self, cached, feeds):
        seconds = []
        for tokens in feeds:
            self.model.length, start = cached, time.perf_counter()
            self.logits = self.model.feed(tokens)
            seconds.append(time.perf_counter() - start)
        machine.wait_until_idle()
        return min(seconds)

    def prompt(self, count):
        return self._least_time(0, [self._tokens(count)] * 2)

    def decode(self, count, steps):
        return self._least_time(count, [[token] for token in self._tokens(steps)])

    def some_logits(self):
        return self.logits[::97].tolist()

    def limits(self, threads, size):
        return machine.peak_flops(threads), max(read for read, _ in machine.bandwidths([size] * 10))

    def profile(self, count, steps):
        """For the prompt and for decoding: each operator's calls in a step, and its least time for them."""
        tables = []
        for operators, step in [(self.model.for_many, count), (self.model.for_one, 1)]:
            times, plain, least = collections.defaultdict(list), dict(vars(operators)), {}

            def timed(name, *arguments, plain=plain, times=times):
                start = time.perf_counter()
                plain[name](*arguments)
                times[name].append(time.perf_counter() - start)

            vars(operators).update({name: lambda *given, name=name: timed(name, *given) for name in plain})
            for _ in range(steps):
                self.model.length = count - step if step > 1 else count
                self.model.feed(self._tokens(step))
                least = {name: min(least.get(name, np.inf), np.median(all) * len(all)) for name, all in times.items()}
                times.clear()
            vars(operators).update(plain)
            tables.append(least)
        return tables


def bytes_per_token(config, count):
    """What a step of decoding must read: the weights but for the table of positions, and the cache."""
    weights = sum(np.prod(shape) for name, shape in config.weight_shapes().items() if name != "wpe.weight")
    return 4 * int(weights + 2 * config.layers * count * config.width)


def least_seconds(config, count, peak, bandwidth):
    """For a prompt: the layers' products at the peak rate, and the table of tokens at the bandwidth."""
    weights = 4 * config.width**2 + 2 * config.width * config.inner_width
    flops = 2 * config.layers * count * (weights + count * config.width)
    return flops / peak + 4 * config.vocabulary * config.width / bandwidth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", type=int, default=[32, 128, 512], help="lengths of prompts, in tokens")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--torch", metavar="PYTHON", help="a Python that has PyTorch and requirements/gpt2.txt")
    parser.add_argument("--threads", type=int, default=machine.default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--profile", action="store_true", help="also print the time of each of our operators")
    options = parser.parse_args()
    folder = checkpoint.find_folder(options.model)
    config, steps = checkpoint.read_config(folder), 6
    sides = {"stratir": None} | ({"torch": options.torch} if options.torch else {})
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(machine.start_worker(__file__, side, options.threads, python))
            for side, python in sides.items()
        ]
        ours = workers[0]
        loading, *_ = [worker.call("load", str(folder)) for worker in workers]
        peak, bandwidth = ours.call("limits", options.threads, bytes_per_token(config, 0))
        print(f"{options.threads} threads; ready in {loading:.1f} s")
        print(f"limits: {peak / 1e9:.0f} GFLOP/s, and {bandwidth / 1e9:.1f} GB/s from memory")
        harness.print_row("tokens a second", *sides, *["ratio"][: len(sides) - 1], "of its limit", first_width=28)
        for count in options.prompts:
            for title, tokens, call in [
                ("prompt of", count, ("prompt", count)),
                ("decoding after", 1, ("decode", count, steps)),
            ]:
                measures = [lambda worker=worker, call=call: worker.call(*call) for worker in workers]
                times = harness.interleaved_minimum(measures, options.rounds)
                logits = [worker.call("some_logits") for worker in workers]
                np.testing.assert_allclose(logits[0], logits[-1], rtol=1e-4, atol=1e-3)
                rates, ratios = [f"{tokens / it:.1f}" for it in times], [f"{it / times[0]:.2f}x" for it in times[1:]]
                least = least_seconds(config, count, peak, bandwidth)
                share = (
                    f"{(least if call[0] == 'prompt' else bytes_per_token(config, count) / bandwidth) / times[0]:.0%}"
                )
                harness.print_row(f"{title} {count}", *rates, *ratios, share, first_width=28)
        for count in options.prompts if options.profile else []:
            harness.print_row(f"ms at {count} tokens", "prompt", "decoding", first_width=28)
            many, one = ours.call("profile", count, options.rounds)
            for name in many:
                harness.print_row(name, f"{many[name] * 1e3:.2f}", f"{one[name] * 1e3:.3f}", first_width=28)


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
