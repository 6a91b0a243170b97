"""Random chains of tensor operations, with ragged and symbolic sizes, each with its result in NumPy."""

import numpy as np

from stratir.script import T, from_source


class Chain:
    """Each stage reads the one before it, and some an earlier one too. All tensors are int32 matrices."""

    def __init__(self, rng, symbolic=True):
        self.rng = rng
        self.n = rng.choice([1, 3, 4, 7])
        self.symbolic = rng.random() < 0.3 and symbolic
        self.shapes = {"A": ("n" if self.symbolic else rng.choice([4, 5, 6, 8]), rng.choice([3, 4, 6, 7, 8]))}
        self.input = np.random.default_rng(rng.getrandbits(32)).integers(-9, 10, self.sizes("A"), "int32")
        self.values = {"A": self.input}
        self.lines = []
        stages = [self.elementwise, self.transpose, self.stencil, self.product, self.reduce, self.reshape, self.crop]
        for name in "BCDE"[: rng.randint(1, 4)]:
            rng.choice(stages)(name, list(self.shapes)[-1])
        self.last = list(self.shapes)[-1]
        self.expected = self.values[self.last]

    def sizes(self, name):
        return tuple(self.n if size == "n" else size for size in self.shapes[name])

    def add(self, name, shape, value, text, *, over=None, init=None):
        self.shapes[name], self.values[name] = shape, value
        extents, names = ([*shape, over], "ijk") if over else (shape, "ij")
        axes = ", ".join("v" + one for one in names)
        self.lines += [
            f"for {', '.join(names)} in T.grid({', '.join(map(str, extents))}):",
            f'    with T.sblock("{name}"):',
            f'        {axes} = T.axis.remap("{"SSR"[: len(names)]}", [{", ".join(names)}])',
            *(["        with T.init():", f"            {name}[vi, vj] = {init}"] if over else []),
            f"        {name}[vi, vj] = {text}",
        ]

    def elementwise(self, name, x):
        y = self.rng.choice([other for other, shape in self.shapes.items() if shape == self.shapes[x]])
        self.add(name, self.shapes[x], self.values[x] * 3 - self.values[y] + 1, f"{x}[vi, vj] * 3 - {y}[vi, vj] + 1")

    def transpose(self, name, x):
        self.add(name, self.shapes[x][::-1], self.values[x].T + 2, f"{x}[vj, vi] + 2")

    def stencil(self, name, x):
        above = np.pad(self.values[x], ((1, 0), (0, 0)))[:-1]
        text = f"{x}[vi, vj] + T.if_then_else(vi > 0, {x}[vi - 1, vj], 0)"
        self.add(name, self.shapes[x], self.values[x] + above, text)

    def product(self, name, x):
        rows, columns = self.shapes[x]
        text = f"{name}[vi, vj] + {x}[vi, vk] * {x}[vj, vk]"
        self.add(name, (rows, rows), self.values[x] @ self.values[x].T, text, over=columns, init=0)

    def reduce(self, name, x):
        rows, columns = self.shapes[x]
        terms = self.values[x].T[:, None, :] - np.arange(2, dtype="int32")[:, None]
        if self.rng.random() < 0.5:
            value, text, init = terms.max(2), f"T.max({name}[vi, vj], {x}[vk, vi] - vj)", 'T.min_value("int32")'
        else:
            init = self.rng.choice([0, 0, 5])
            value, text = terms.sum(2, dtype="int32") + init, f"{name}[vi, vj] + ({x}[vk, vi] - vj)"
        self.add(name, (columns, 2), value, text, over=rows, init=init)

    def reshape(self, name, x):
        rows, columns = self.shapes[x]
        if "n" in (rows, columns):
            return self.elementwise(name, x)
        at = f"(vi * {rows} + vj)"
        value = self.values[x].reshape(columns, rows)
        self.add(name, (columns, rows), value, f"{x}[{at} // {columns}, {at} % {columns}]")

    def crop(self, name, x):
        rows, columns = self.shapes[x]
        if columns in ("n", 1):
            return self.transpose(name, x)
        start, step = self.rng.choice([(0, 1), (1, 1), (0, 2)])
        value = self.values[x][:, start : columns - 1 + start : step]
        self.add(name, (rows, value.shape[1]), value, f"{x}[vi, vj * {step} + {start}]")

    def function(self):
        def shape(name):
            return "({}, {})".format(*self.shapes[name])

        body = [
            *(["n = T.int32()"] if self.symbolic else []),
            f'A = T.match_buffer(a, {shape("A")}, "int32")',
            f'{self.last} = T.match_buffer(out, {shape(self.last)}, "int32")',
            *(f'{name} = T.sblock_alloc_buffer({shape(name)}, "int32")' for name in list(self.shapes)[1:-1]),
            *self.lines,
        ]
        return from_source("\n    ".join(["@T.prim_func\ndef main(a: T.handle, out: T.handle):", *body]), {"T": T})
