"""Random kernels that pass values between threads through several shared buffers."""

from dataclasses import dataclass

import numpy as np

import stratir
from stratir import _sim
from stratir.script import from_source

THREADS = 8
SIZES = (0, 1, 2, 3, 5)
BYTES = {"int8": 1, "int16": 2, "int32": 4, "int64": 8}
# Each is a permutation of the threads.
COLUMNS = ["t", "t", "7 - t", "(t + 3) % 8", "t * 3 % 8", "t // 2 + t % 2 * 4"]


def kernel_of(lines):
    """The statements as the body of 8 threads, which stand in two rows."""
    head = [
        "@T.prim_func",
        'def main(X: T.Buffer((8,), "int32"), P: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32"), n: T.int32):',
        '    y = T.launch_thread("threadIdx.y", 2)',
        '    x = T.launch_thread("threadIdx.x", 4)',
        "    t: T.let[T.int32] = y * 4 + x",
    ]
    return from_source("\n".join(head + indented(lines)))


def arguments(n, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.permutation(200)[:8].astype("int32"), rng.permutation(8).astype("int32"), np.ones(8, "int32"), n]


def indented(lines):
    return ["    " + line for line in lines]


@dataclass
class Tile:
    name: str
    rows: int
    dtype: str
    first: int = 0
    last: int = 0

    @property
    def bytes(self):
        return self.rows * THREADS * BYTES[self.dtype]

    def declaration(self, scope="shared"):
        return f'{self.name} = T.alloc_buffer(({self.rows}, {THREADS}), "{self.dtype}", scope="{scope}")'


def straight_line(rng, count):
    """Stages that scatter through a permutation, so that any two tiles which overlap are a hazard.

    Gives the kernel, its tiles, and the stages that read each tile.
    """
    tiles = [Tile(f"s{i}", rng.randint(1, 3), "int32") for i in range(count)]
    readers = {}
    stages = []
    unread = []
    for tile in tiles:
        sources = rng.sample(unread, rng.randint(0, min(2, len(unread))))
        unread = [other for other in unread if other not in sources or rng.random() < 0.25]
        tile.first = len(stages)
        stages.append((tile, sources))
        unread.append(tile)
        if rng.random() < 0.3:
            stages.append((None, [unread.pop(rng.randrange(len(unread)))]))
    stages += [(None, [tile]) for tile in unread]
    lines = [tile.declaration() for tile in tiles]
    for number, (tile, sources) in enumerate(stages):
        for source in sources:
            source.last = number
            readers.setdefault(source.name, []).append(number)
        value = " + ".join(
            ["Y[t] * 3 + X[t]"] + [f"{old.name}[{row}, P[7 - t]]" for old in sources for row in range(old.rows)]
        )
        if tile is None:
            lines.append(f"Y[t] = {value}")
        else:
            lines += [f"for j in range({tile.rows}):", f"    {tile.name}[j, P[t]] = {value} + j"]
    return kernel_of(lines), tiles, readers


class Structured:
    """Stages with affine indices, inside loops and branches. With `wild`, also jumps and conditions on data."""

    def __init__(self, rng, wild):
        self.rng = rng
        self.wild = wild
        self.count = 0
        self.lines = self.body([], [], 0, rng.randint(4, 7))

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def place(self, tile, trips):
        rows = [str(self.rng.randrange(tile.rows))] + [
            f"({trip} + {self.rng.randint(0, 1)}) % {tile.rows}" for trip in trips
        ]
        return f"{tile.name}[{self.rng.choice(rows)}, {self.rng.choice(COLUMNS)}]"

    def value(self, tiles, trips):
        sources = self.rng.sample(tiles, min(len(tiles), self.rng.randint(0, 2)))
        reads = [f'T.Cast("int32", {self.place(tile, trips)})' for tile in sources]
        return " + ".join([f"Y[t] * 3 + X[t] + {self.fresh('')}", *reads, *trips])

    def new_tile(self, tiles, trips):
        tile = Tile(self.fresh("s"), self.rng.randint(1, 3), self.rng.choice(list(BYTES)))
        store = f"{tile.name}[j, {self.rng.choice(COLUMNS)}] = {self.value(tiles, trips)} + j"
        tiles.append(tile)
        return [
            tile.declaration(self.rng.choice(["shared", "shared.dyn"])),
            f"for j in range({tile.rows}):",
            "    " + store,
        ]

    def overwrite(self, tiles, trips):
        tile = self.rng.choice(tiles)
        store = f"{self.place(tile, trips)} = {self.value([other for other in tiles if other is not tile], trips)}"
        return [store] if self.rng.random() < 0.6 else [f"if t < {self.rng.randint(1, 7)}:", "    " + store]

    def loop(self, tiles, trips, depth):
        trip = self.fresh("k")
        body = self.body(tiles, [*trips, trip], depth + 1, self.rng.randint(1, 4))
        if self.wild and self.rng.random() < 0.4:
            condition = self.rng.choice([f"{trip} == n", f"(X[t] + {trip}) % 3 == 0", f"t + {trip} > 6"])
            # Tiles of this loop may be left half written, so a thread that jumps does so before or after them all.
            jump = [f"if {condition}:", "    " + self.rng.choice(["break", "continue", "return"])]
            if condition.endswith("== n") or not any("alloc_buffer" in line for line in body):
                body = jump + body if self.rng.random() < 0.5 else body + jump
        if self.rng.random() < 0.2:
            return [f"{trip} = -1", f"while {trip} < n - 1:", f"    {trip} += 1", *indented(body)]
        extents = ["2", "3", "n"] + (["t % 3", "T.min(X[t] % 5, 2)"] if self.wild else [])
        return [f"for {trip} in range({self.rng.choice(extents)}):", *indented(body)]

    def branch(self, tiles, trips, depth):
        conditions = ["n > 0", "n != 2"] + (["t < 5", "y == 1", "Y[t] % 2 == 0", "X[t] % 3 > 0"] if self.wild else [])
        lines = [
            f"if {self.rng.choice(conditions)}:",
            *indented(self.body(tiles, trips, depth + 1, self.rng.randint(1, 3))),
        ]
        if self.rng.random() < 0.4:
            lines += ["else:", *indented(self.body(tiles, trips, depth + 1, self.rng.randint(1, 2)))]
        return lines

    def body(self, outer_tiles, trips, depth, stages):
        tiles = list(outer_tiles)
        lines = []
        for _ in range(stages):
            pick = self.rng.random()
            # Where only some threads run, a new tile would have holes.
            if not tiles or (pick < 0.3 and not (self.wild and (depth > 0 or any("return" in line for line in lines)))):
                lines += self.new_tile(tiles, trips)
            elif pick < 0.5:
                lines += self.overwrite(tiles, trips)
            elif pick < 0.75 or depth == 2:
                lines.append(f"Y[t] = {self.value(tiles, trips)}")
            else:
                lines += (self.loop if pick < 0.92 else self.branch)(tiles, trips, depth)
            if len(tiles) > 2:
                lines.append(f"Y[t] = Y[t] + {self.place(tiles.pop(self.rng.randrange(len(tiles))), trips)}")
        return lines


def run_both(function, target="cuda"):
    """Builds a kernel from `kernel_of`, and holds its results to those of the script. Gives the kernel's report."""
    module = stratir.build(function, target, device="sim")
    for n in SIZES:
        got, wanted = arguments(n), arguments(n)
        module(*got)
        _sim.run(function, *wanted)
        np.testing.assert_array_equal(got[:3], wanted[:3])
    return module.kernels[0]
