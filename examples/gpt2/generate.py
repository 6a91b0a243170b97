"""Continues a text with GPT-2, compiled by Stratir.

python examples/gpt2/generate.py "The best way to learn is" --tokens 30 --check
"""

import argparse
import math
import sys
import time

import checkpoint
import numpy as np
import reference
from checkpoint import InputError
from model import Model

import stratir

# Of the largest logit. Sums in float32 differ by less than a tenth of this when their order changes.
TOLERANCE = 1e-4


def parse_options(arguments):
    parser = argparse.ArgumentParser(description="Continue a text with GPT-2, compiled by Stratir.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn is", help="the text to continue")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name on Hugging Face, or a folder")
    parser.add_argument("--target", default="cpu", help="cpu, cuda, vulkan, webgpu or opencl, with options")
    parser.add_argument("--tokens", type=int, default=40, help="the most tokens to add (default: 40)")
    parser.add_argument("--temperature", type=float, default=0.0, help="0, the default, takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=40, help="sample among this many tokens (default: 40)")
    parser.add_argument("--seed", type=int, help="makes sampling repeatable")
    parser.add_argument("--check", action="store_true", help="compare the logits of every step with NumPy's")
    options = parser.parse_args(arguments)
    if options.tokens < 1 or options.top_k < 1:
        parser.error("--tokens and --top-k must be 1 or more")
    if not 0 <= options.temperature < math.inf or (options.seed or 0) < 0:
        parser.error("--temperature and --seed must be 0 or more")
    return options


def encode_prompt(options, config, tokenizer):
    text = options.prompt.encode(errors="surrogateescape").decode(errors="replace")
    # An empty prompt starts a new text, which GPT-2 learnt to do after the end of another.
    prompt = tokenizer.encode(text).ids or [token for token in [config.end_token] if token is not None]
    if len(prompt) + options.tokens > config.positions:
        raise InputError(
            f"the prompt has {len(prompt)} tokens and {options.tokens} are to follow, but the model takes "
            f"{config.positions} in all; shorten the prompt, or lower --tokens"
        )
    return prompt


def choose(logits, options, generator):
    if options.temperature == 0:
        return int(logits.argmax())
    likeliest = np.argsort(-logits)[: options.top_k]
    odds = np.exp((logits[likeliest].astype("float64") - logits.max()) / options.temperature)
    return int(generator.choice(likeliest, p=odds / odds.sum()))


def show(text, shown):
    """Print what is new. A token may end within a character, which then waits for the next."""
    text = text.rstrip("\N{REPLACEMENT CHARACTER}")
    print(text[len(shown) :], end="", flush=True)
    return text


def generate(options):
    folder = checkpoint.find_folder(options.model)
    config, tokenizer = checkpoint.read_config(folder), checkpoint.read_tokenizer(folder)
    prompt = encode_prompt(options, config, tokenizer)
    weights = checkpoint.read_weights(folder, config)
    model = Model(config, weights, options.target)

    generator = np.random.default_rng(options.seed)
    tokens, steps, seconds = list(prompt), [], []
    shown = show(tokenizer.decode(tokens), "")
    for _ in range(options.tokens):
        start = time.perf_counter()
        steps.append(model.feed(tokens[model.length :]))
        seconds.append(time.perf_counter() - start)
        tokens.append(choose(steps[-1], options, generator))
        if tokens[-1] == config.end_token:
            break
        shown = show(tokenizer.decode(tokens), shown)
    print(flush=True)

    if not model.device.simulated:
        rate = f", then {len(seconds[1:]) / sum(seconds[1:]):.1f} tokens a second" if seconds[1:] else ""
        print(f"{model.device.name}: {len(prompt)} tokens of prompt in {seconds[0]:.2f} s{rate}", file=sys.stderr)
    if options.check:
        expected = reference.logits(config, weights, tokens[:-1], last=len(steps))
        error = np.abs(np.stack(steps) - expected).max() / np.abs(expected).max()
        print(f"the logits of {len(steps)} steps differ from NumPy's by {error:.1e} of the largest", file=sys.stderr)
        if not error <= TOLERANCE:
            sys.exit(f"error: that is more than {TOLERANCE}")


def main(arguments=None):
    try:
        generate(parse_options(arguments))
    except (InputError, stratir.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
