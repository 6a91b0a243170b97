"""Printed text parses back to an equal program."""

import random
from pathlib import Path

import numpy as np
import pytest

from scripts import assert_round_trips, parse_body
from stratir import _core, _sim
from stratir.script import from_source

INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NAMES = ["i", "i_1", "x", "T_", "lambda_", "größe", "A_1", "Module", "I"]
PARAMETERS = 'A: T.Buffer((8, "m"), "float32"), B: T.Buffer((64,), "int32"), n: T.int32, w: T.int64'


class Generator:
    """Well-formed bodies, with each construct in each position."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ["n", "w"]

    def pick(self, *choices):
        return self.random.choice(choices)

    def integer(self, depth=3):
        if depth == 0:
            return self.pick(*self.names, "T.int32(0)", "T.int32(-1)", f"T.{self.pick(*INTEGERS)}({self.pick(1, 7)})")
        a, b = self.integer(depth - 1), self.integer(self.random.randrange(depth))
        return self.pick(
            lambda: (
                f"({a} {self.pick('+', '-', '*', '//', '%', '&', '|', '^', '<<', '>>')} {self.pick(b, '0', '1', '3')})"
            ),
            lambda: (
                f"T.{self.pick('Add', 'Sub', 'Mul', 'Div', 'Mod', 'FloorMod', 'min', 'ceildiv', 'LShift')}({a}, {b})"
            ),
            lambda: f"({self.pick('-', '~')}{a})",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"T.Cast('{self.pick(*INTEGERS)}', {self.pick(a, self.real(depth - 1))})",
            lambda: f"B[{a}]",
        )()

    def real(self, depth=3):
        if depth == 0:
            return f"T.{self.pick(*FLOATS)}({self.pick(0.1, -0.0, 1e-30, 3, repr('nan'), repr('-inf'))})"
        a, b = self.real(depth - 1), self.real(self.random.randrange(depth))
        return self.pick(
            lambda: f"({a} {self.pick('+', '-', '*', '/')} {self.pick(b, '0.0', '1')})",
            lambda: f"T.{self.pick('max', 'pow', 'Add', 'truncmod')}({a}, {b})",
            lambda: f"T.Select({self.condition(depth - 1)}, {a}, -{a})",
            lambda: f"A[{self.integer(depth - 1)}, {self.integer(0)}]",
            lambda: f"(A[0, T.Ramp({self.integer(0)}, 2, 4)] * {a})[{self.pick(0, 3)}]",
        )()

    def condition(self, depth=2):
        if depth == 0:
            return self.pick("T.bool(True)", f"({self.integer(0)} < n <= 9)", f"T.isnan({self.real(0)})")
        a, b = self.condition(depth - 1), self.condition(depth - 1)
        return self.pick(f"({a} and {b})", f"({a} or not {b})", f"({a} == {b})", f"T.Not({a})", f"T.And({a}, {b})")

    def scope(self, header, depth, name=None, first=()):
        before = list(self.names)
        self.names += [name] if name else []
        lines = [*first, *(line for _ in range(self.pick(1, 2)) for line in self.statement(depth - 1))]
        self.names = before
        return [header, *("    " + line for line in lines)]

    def block(self, depth, name):
        axis = f"{name} = T.axis.{self.pick('S', 'R', 'opaque')}({self.pick('8', '(1, n)', 'w')}, {self.integer(1)})"
        predicate = f"T.where({self.condition(1).replace(f'({name} ', '(n ')})"
        before, self.names = self.names, ["n", "w"]
        region = f"T.reads(B[{self.integer(1)}:{self.integer(1)}], A[{name}, :])"
        lines = self.scope('with T.sblock("a \\"b\\""):', depth, name, [predicate, axis, self.pick(region, "pass")])
        self.names = before
        return lines

    def statement(self, depth):
        name = self.pick(*NAMES)
        simple = [
            lambda: [f"A[{self.integer(1)}, 0] = {self.real()}"],
            lambda: [f"B[{self.integer(1)}] += {self.integer()}"],
            lambda: [f"B.vstore([{self.integer(0)}], T.int32x4(n), predicate=B[0:4] < 2)"],
            lambda: [f"assert {self.condition()}, 'tab\\t\\u00e9\\\\'"],
            lambda: [f"T.call_extern('void', 'f', T.address_of(B[{self.integer(1)}]), A.data, 'text')"],
        ]
        loop = self.pick("T.serial", "T.unroll", "T.parallel")
        nested = [
            lambda: self.scope(f"for {name} in {loop}({self.integer(1)}, {self.integer(1)}):", depth, name),
            lambda: self.scope(f"for {name} in range(1, {self.integer(1)}, 3):", depth, name),
            lambda: self.scope(f"with T.launch_thread('vthread.x', {self.integer(0)}) as {name}:", depth, name),
            lambda: self.scope(f"with T.LetStmt({self.integer()}) as {name}:", depth, name),
            lambda: self.scope(f"if {self.condition()}:", depth) + self.scope("else:", depth),
            lambda: self.scope(f"while {self.condition()}:", depth, None, ["if n > 1: break"]),
            lambda: self.scope(f"with T.attr({self.pick('A', 'n', '0', 'B.data')}, 'key', {self.real(0)}):", depth),
            lambda: self.block(depth, name),
        ]
        return self.pick(*(nested if depth > 0 and self.random.random() < 0.8 else simple))()


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_random_programs(first_seed):
    for seed in range(first_seed, first_seed + 100):
        assert_round_trips(parse_body("\n".join(Generator(seed).statement(3)), PARAMETERS))


SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_every_stage_of_lowering(target):
    stages = []
    _core.lower(
        from_source((SAMPLES / "format_1_blocks.txt").read_text()), target, None, lambda *stage: stages.append(stage)
    )
    assert len({function.script() for _, function in stages}) > 5
    for _, function in stages:
        assert_round_trips(function)


@pytest.mark.parametrize("sample", sorted(path.name for path in SAMPLES.glob("format_*.txt")))
def test_text_that_an_earlier_version_printed_still_runs(sample):
    x = np.arange(3 * 100, dtype="float32").reshape(3, 100)
    sums = np.zeros(3, "float32")
    _sim.run(from_source((SAMPLES / sample).read_text()), x, sums)
    np.testing.assert_array_equal(sums, 2 * x.sum(1))
