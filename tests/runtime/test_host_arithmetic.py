"""The launch plan's own arithmetic, against the simulator's on the same expression."""

import itertools

import pytest

import stratir
from host_expressions import OPERANDS, scripts_for
from stratir import _sim
from stratir.script import from_source


@pytest.mark.parametrize("dtype", OPERANDS)
def test_the_host_computes_as_a_program_does(dtype):
    for text in scripts_for(dtype):
        function = from_source(text)
        # With a real GPU and no kernel, the value can only come from the plan.
        module = stratir.build(function, "opencl")
        for a, b in itertools.product(OPERANDS[dtype], repeat=2):
            assert repr(module(a, b)) == repr(_sim.run(function, a, b)), (text, a, b)
