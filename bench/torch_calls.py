"""The cost of one call on three small torch tensors. Run it with a Python that has PyTorch."""

import harness
import torch

import stratir
from stratir import te


def main():
    x, y = te.placeholder((8,), name="x"), te.placeholder((8,), name="y")
    module = stratir.build(te.create_prim_func([x, y, te.compute((8,), lambda i: x[i] + y[i], name="z")]))
    operator = stratir.torch.register("bench::add", module, outputs="z")
    a, b, c = (torch.ones(8) for _ in range(3))
    calls = {
        "module(a, b, c)": lambda: module(a, b, c),
        "torch.add(a, b, out=c)": lambda: torch.add(a, b, out=c),
        "__dlpack__ of the three, alone": lambda: (a.__dlpack__(), b.__dlpack__(), c.__dlpack__()),
        "the module as an operator": lambda: operator(a, b),
    }
    measures = [lambda call=call: harness.seconds_per_call(call) for call in calls.values()]
    for title, seconds in zip(calls, harness.interleaved_minimum(measures, 5), strict=True):
        harness.print_row(title, f"{seconds * 1e9:,.0f} ns")


if __name__ == "__main__":
    main()
