"""GPT-2 in plain NumPy, to check against. It shares no code with the compiled model, and has no cache."""

import numpy as np


def logits(config, weights, tokens, last=1):
    """The scores of the next token after each of the `last` tokens."""

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + config.epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    count = len(tokens)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:count]
    for layer in (f"h.{index}" for index in range(config.layers)):
        mixed = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, k, v = mixed.reshape(count, 3, config.heads, -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(count, dtype=bool), q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        attended = (shares / shares.sum(-1, keepdims=True)) @ v
        x = x + linear(attended.transpose(1, 0, 2).reshape(count, -1), f"{layer}.attn.c_proj")
        h = linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        h = 0.5 * h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h * h * h)))
        x = x + linear(h, f"{layer}.mlp.c_proj")
    return norm(x[-last:], "ln_f") @ weights["wte.weight"].T
