"""Each builtin, called with anything, gives a program that round-trips or an error in the user's terms."""

import random

import pytest

import stratir
from scripts import assert_round_trips, function_text
from stratir.script import T, from_source

PARAMETERS = 'A: T.Buffer((16,)), B: T.Buffer((4, 4), "int8"), p: T.handle, n: T.int32, u: T.uint64'
VALUES = """
    0 1 -1 4 2**31 2**63 -2**63 2**100 0.5 True None n u n>0 i p A B A.data A[0] B[0,n] A[0:4] A[0:n] B[0:2,0:2] A[3:1]
    T.Ramp(0,1,4) A[0:4]>0 T.address_of(A[1]) T.call_extern("void","f") T.float16(1) T.int8(3) T.int32 T.handle T.let
    "" "n" "S" "rw" "shared" "float32" "int32" "uint64" "bool" "handle" "void" "int32x4" "threadIdx.x" "tir.exp"
    () (4,) (n,2) [0] [i] [A[0:4]] [A[0],1] {} {"a":n} {n:1} range(2) (lambda*a:a[0]) T.tvm_storage_sync("shared")
""".split()  # noqa: SIM905
KEYWORDS = ["dtype", "data", "strides", "elem_offset", "offset_factor", "scope", "step", "predicate", "var", "align"]
METHODS = ["vload", "vstore", "view", "access_ptr", "offset_of", "ptr_to"]
CALLEES = [
    *(f"T.{name}" for name in dir(T)),
    *(f"T.axis.{name}" for name in ["S", "R", "remap"]),
    *(f"{buffer}.{name}" for buffer in "AB" for name in METHODS),
    "range",
]
USES = [
    "{}",
    "x = {}\n    T.evaluate(x)",
    "A[0] = {}",
    "for x in {}: A[0] = 1",
    "with {}: A[0] = 1",
    "x = {}\n    x[0] = 1",
]


def misuse(seed):
    rng = random.Random(seed)
    arguments = rng.choices(VALUES, k=rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 5]))
    if rng.random() < 0.3:
        arguments.append(f"{rng.choice(KEYWORDS)}={rng.choice(VALUES)}")
    use = rng.choice(USES).replace("{}", f"{rng.choice(CALLEES)}({', '.join(arguments)})")
    return function_text(f"for i in range(4):\n  with T.sblock():\n    {use}", PARAMETERS)


@pytest.mark.parametrize("first_seed", [0, 2000])
def test_any_call(first_seed):
    for seed in range(first_seed, first_seed + 2000):
        try:
            function = from_source(misuse(seed))
        except stratir.Error as error:
            assert "internal error" not in str(error), misuse(seed)
            assert "<script>:" in str(error), misuse(seed)
        else:
            assert_round_trips(function)
