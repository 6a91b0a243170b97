"""Primitives on programs that tensor expressions never make: each keeps the result, or is refused."""

import textwrap

import numpy as np
import pytest

import stratir
from stratir.script import from_source


def program(body):
    """A function of the matrices A and D, and the vectors C and N."""
    shapes = {"A": (4, 4), "C": (4,), "D": (4, 7), "N": (3,)}
    params = ", ".join(f'{name}: T.Buffer({shape}, "int32")' for name, shape in shapes.items())
    return from_source(f"@T.prim_func\ndef main({params}, seed: T.int32):\n" + textwrap.indent(body, "    "))


def results_of(function):
    rng = np.random.default_rng(0)
    tensors = [rng.integers(2, 5, shape, "int32") for shape in ((4, 4), (4,), (4, 7), (3,))]
    stratir.build(function, "cpu", device="sim")(*tensors, 77)
    return [tensor.tolist() for tensor in tensors]


def assert_keeps_result(body, primitive):
    sch = stratir.Schedule(program(body))
    primitive(sch)
    assert results_of(sch.mod) == results_of(program(body))
    return sch.mod.script()


UNDER_AN_ATTRIBUTE = """
B = T.sblock_alloc_buffer((4, 4), "int32")
T.attr(0, "note", 1)
for i, k in T.grid(4, 4):
    with T.sblock("B"):
        vi, vk = T.axis.remap("SS", [i, k])
        B[vi, vk] = A[vi, vk] + 1
for i, k in T.grid(4, 4):
    with T.sblock("C"):
        vi, vk = T.axis.remap("SR", [i, k])
        with T.init():
            C[vi] = 0
        C[vi] += B[vi, vk] * 2
for i in range(4):
    with T.sblock("D"):
        vi = T.axis.remap("S", [i])
        D[vi, 0] = C[vi] + 1
"""


@pytest.mark.parametrize(
    "primitive",
    [
        lambda sch: sch.cache_term("C", [0, 1]),
        lambda sch: sch.reindex("C", ("read", 0)),
        lambda sch: sch.reindex("C", ("write", 0)),
        lambda sch: sch.rfactor(sch.get_loops("C")[1], 0),
        lambda sch: sch.isolate_sum("C"),
    ],
)
def test_a_new_block_stays_inside_an_attribute(primitive):
    assert_keeps_result(UNDER_AN_ATTRIBUTE, primitive)


PARTIAL_INIT = """
for i, k in T.grid(4, 4):
    with T.sblock("C"):
        vi, vk = T.axis.remap("SR", [i, k])
        with T.init():
            if vi < 2:
                C[vi] = 0
        C[vi] += A[vi, vk]
"""
CHANGING_EXTENT = """
for i, j in T.grid(N[0], 4):
    with T.sblock("C"):
        vi = T.axis.spatial(4, i)
        vj = T.axis.spatial(4, j)
        A[vi, vj] = 9
        N[0] = 0
"""
CHANGING_INDEX = """
for i in range(4):
    with T.sblock("N"):
        vi = T.axis.opaque(4, i)
        N[0] = 3 - vi
    with T.sblock("C"):
        vi = T.axis.remap("S", [i])
        C[(N[0] + vi * 2) % 4] = A[vi, 0] + 10
"""
STRIDED_RESULT = """
for i in range(4):
    with T.sblock("C"):
        vi = T.axis.remap("S", [i])
        for j in range(4):
            D[vi, j * 2] = A[vi, j]
"""
COUNTED_INDEX = """
B = T.sblock_alloc_buffer((8,), "int32")
for i in range(8):
    with T.sblock("B"):
        vi = T.axis.remap("S", [i])
        B[vi] = vi * vi
with T.sblock("C"):
    C[0] = B[T.atomic_add(N[0], 1)]
"""
REPEATED_TERMS = """
for i, k in T.grid(4, 8):
    with T.sblock("C"):
        vi = T.axis.spatial(4, i)
        vk = T.axis.reduce(4, k // 2)
        C[vi] += A[vi, vk]
"""
IN_A_GROUP = """
for i in range(4):
    with T.sblock("group"):
        for j in range(4):
            with T.sblock("D"):
                vi, vj = T.axis.remap("SS", [i, j])
                D[vi, vj] = A[vi, vj]
"""
LONE_BLOCK = """
with T.sblock("C"):
    T.reads(C[0])
    T.writes(C[0])
    C[0] += 1
"""


@pytest.mark.parametrize(
    ("body", "primitive", "reason"),
    [
        (PARTIAL_INIT, lambda sch: sch.cache_write("C", 0, "local"), "held before"),
        (PARTIAL_INIT, lambda sch: sch.pack_write("C", 0, sch.get_loops("C")[0]), "held before"),
        (PARTIAL_INIT, lambda sch: sch.pad_einsum("C", [3, 1]), "may leave it as it was"),
        (CHANGING_EXTENT, lambda sch: sch.split(sch.get_loops("C")[0], [None, 2]), "may change while it runs"),
        (CHANGING_EXTENT, lambda sch: sch.reorder(*sch.get_loops("C")[::-1]), "may change while it runs"),
        (CHANGING_INDEX, lambda sch: sch.pack_write("C", 0, sch.get_loops("C")[0]), "may change within loop 'i'"),
        (STRIDED_RESULT, lambda sch: sch.cache_write("C", 0, "local"), "leaves gaps"),
        (COUNTED_INDEX, lambda sch: sch.compute_inline("B"), "has effects"),
        (COUNTED_INDEX, lambda sch: sch.transform_block_layout("B", lambda i: (i, True)), "no integer"),
        (COUNTED_INDEX, lambda sch: sch.transform_layout("B", "B", lambda i: (i, 0.5), 0), "no integer"),
        (REPEATED_TERMS, lambda sch: sch.isolate_sum("C"), "loop 'k' repeats"),
        (IN_A_GROUP, lambda sch: sch.pack_read("D", 0, sch.get_loops("D")[0]), "loop outside block 'group'"),
        (LONE_BLOCK, lambda sch: sch.cache_inplace("C", 0, "local"), "outermost block"),
    ],
)
def test_what_would_change_the_result_is_refused(body, primitive, reason):
    with pytest.raises(stratir.ScheduleError, match=reason):
        primitive(stratir.Schedule(program(body)))


@pytest.mark.parametrize(("condition", "value"), [("i + j < 3", "N[vi] + vj"), ("t < 1", "A[vi, vj]")])
def test_a_packed_copy_keeps_the_conditions_on_outer_loops(condition, value):
    body = f"""
for t, i, j in T.grid(2, 4, 4):
    with T.sblock("D"):
        vi, vj = T.axis.remap("SS", [i, j])
        T.where({condition})
        D[vi, vj] = {value}
"""
    assert_keeps_result(body, lambda sch: sch.pack_read("D", 0, sch.get_loops("D")[2]))


def test_trips_that_meet_through_a_view_get_no_axis():
    body = """
cell = T.alloc_buffer((1,), "int32")
cell[0] = 0
for i in range(4):
    view = T.decl_buffer((1,), "int32", data=cell.data)
    view[0] = view[0] * 2 + A[i, 0]
C[0] = cell[0]
"""
    assert "T.axis" not in assert_keeps_result(body, lambda sch: sch.infer_blocks())


def mixing(annotation, indent=""):
    """Written out, the last name would have 2**40 parts."""
    return "".join(f"{indent}k{n + 1}{annotation} = k{n} ^ (k{n} >> 3)\n" for n in range(40))


@pytest.mark.parametrize(
    "body",
    [
        f"k0: T.let = seed\n{mixing(': T.let')}for i in range(4):\n    C[i] = k40 + i\n",
        f"k0 = seed\n{mixing('')}for i in range(4):\n    C[i] = k40 + i\n",
        f"for k0 in range(4):\n{mixing(': T.let', '    ')}    C[k0] = A[k40 % 4, 0]\n",
    ],
    ids=["bindings", "scalars", "index"],
)
def test_a_long_chain_of_names_is_not_written_out(body):
    assert "T.axis.spatial" in assert_keeps_result(body, lambda sch: sch.infer_blocks())
