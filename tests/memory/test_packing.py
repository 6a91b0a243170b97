"""The bytes and the barriers of kernels whose best plan is known."""

import numpy as np
import pytest

import stratir
from lowering import assert_computes, numbers
from staged_kernels import kernel_of, run_both
from stratir import passes
from stratir.script import T
from stratir.testing import check_pass


def tiles(scope="shared", dtype="int32", **rows):
    return [f'{name} = T.alloc_buffer(({count}, 8), "{dtype}", scope="{scope}")' for name, count in rows.items()]


def fill(name, rows, value="Y[t]", indent=""):
    return [f"{indent}for j in range({rows}):", f"{indent}    {name}[j, P[t]] = {value} + X[t] * j"]


def drain(name, rows, indent=""):
    return [f"{indent}for j in range({rows}):", f"{indent}    Y[t] += {name}[j, t]"]


# A row is 32 bytes. The numbers are rows and barriers.
PLANS = {
    # `c` could lie on `b`, which is read just before it, or on `a`, which a barrier has already freed.
    "the hole that costs no barrier": (
        2,
        3,
        [*tiles(a=1, b=1, c=1), *fill("a", 1), *fill("b", 1, "a[0, t]"), *drain("b", 1), *fill("c", 1), *drain("c", 1)],
    ),
    "spare bytes save a barrier": (
        4,
        4,
        [
            *tiles(big=4, a=2, b=2),
            *fill("big", 4),
            *drain("big", 4),
            *fill("a", 2),
            *drain("a", 2),
            *fill("b", 2),
            *drain("b", 2),
        ],
    ),
    "the arms of a branch take turns": (
        3,
        2,
        [
            *tiles(a=3, b=2),
            "if n > 1:",
            *fill("a", 3, indent="    "),
            *drain("a", 3, "    "),
            "else:",
            *fill("b", 2, indent="    "),
            *drain("b", 2, "    "),
        ],
    ),
    "a value that crosses the back edge": (
        2,
        2,
        [
            *tiles(a=1, b=1),
            "a[0, t] = 0",
            "for k in range(n):",
            "    Y[t] += a[0, t]",
            "    a[0, t] = Y[t]",
            *fill("b", 1, indent="    "),
            *drain("b", 1, "    "),
        ],
    ),
    "tiles that each trip fills anew": (
        2,
        3,
        [
            *tiles(a=2, b=2),
            "for k in range(n):",
            "    for j in range(2):",
            "        a[j, 7 - t] = Y[t] + j",
            *drain("a", 2, "    "),
            "    for j in range(2):",
            "        b[j, (t + 1) % 8] = Y[t] - j",
            "    Y[t] += b[0, 7 - t] * b[1, 7 - t]",
        ],
    ),
    "a tile that a trip fills only in part": (
        3,
        2,
        [
            *tiles(a=2, b=1),
            "for k in range(n):",
            "    a[k % 2, t] = Y[t]",
            "    if k > 0:",
            "        Y[t] += a[(k + 1) % 2, t]",
            "    b[0, 7 - t] = Y[t]",
            "    Y[t] += b[0, t]",
        ],
    ),
    "static and dynamic share": (
        2,
        3,
        [*tiles(a=2), *tiles("shared.dyn", b=2), *fill("a", 2), *drain("a", 2), *fill("b", 2), *drain("b", 2)],
    ),
    "private bytes are reused without a barrier": (
        1,
        0,
        [*tiles(a=1, b=1), "a[0, t] = X[t]", "Y[t] = a[0, t]", "b[0, t] = P[t]", "Y[t] += b[0, t]"],
    ),
    "a tile is made in place": (
        2,
        1,
        [*tiles(a=2, b=2), *fill("a", 2), "for j in range(2):", "    b[j, t] = a[j, t] * 2", *drain("b", 2)],
    ),
    "not in place when two threads read one element": (
        2,
        2,
        [*tiles(a=1, b=1), *fill("a", 1), "b[0, x] = a[0, x] * 2", "Y[t] = b[0, x]"],
    ),
    "an unused tile takes nothing": (1, 1, [*tiles(a=1, unused=9), *fill("a", 1), *drain("a", 1)]),
}


@pytest.mark.parametrize("name", PLANS)
def test_least_bytes_and_then_fewest_barriers(name):
    rows, barriers, lines = PLANS[name]
    kernel = run_both(kernel_of(lines))
    assert (kernel.shared_bytes, kernel.shared_lower_bound, len(kernel.barriers)) == (rows * 32, rows * 32, barriers)


def test_a_long_chain_of_uneven_tiles_reaches_its_lower_bound():
    rows = np.random.default_rng(0).integers(1, 9, 60)
    lines = tiles(**{f"s{i}": count for i, count in enumerate(rows)})
    for i, count in enumerate(rows):
        lines += fill(f"s{i}", count, f"s{i - 1}[0, t]" if i else "Y[t]")
    kernel = run_both(kernel_of([*lines, "Y[t] = s59[0, t]"]))
    assert kernel.shared_bytes == kernel.shared_lower_bound == (rows[1:] + rows[:-1]).max() * 32
    assert len(kernel.barriers) == 60


def test_dynamic_buffers_become_views_of_one_arena():
    @T.prim_func
    def before(X: T.Buffer((8,), "int16"), Y: T.Buffer((8,), "int32")):
        t = T.launch_thread("threadIdx.x", 8)
        narrow = T.alloc_buffer((8,), "int16", scope="shared.dyn")
        wide = T.alloc_buffer((8,), "int32", scope="shared.dyn")
        narrow[t] = X[t]
        wide[t] = narrow[7 - t]
        Y[t] = wide[(t + 1) % 8]

    @T.prim_func
    def after(X: T.Buffer((8,), "int16"), Y: T.Buffer((8,), "int32")):
        t = T.launch_thread("threadIdx.x", 8)
        arena = T.alloc_buffer((48,), "uint8", scope="shared.dyn", annotations={"stratir.arena": True})
        narrow = T.decl_buffer((8,), "int16", data=arena.data, elem_offset=16)
        wide = T.decl_buffer((8,), "int32", data=arena.data)
        narrow[t] = X[t]
        wide[t] = narrow[7 - t]
        Y[t] = wide[(t + 1) % 8]

    x = np.arange(8, dtype="int16")
    check_pass(
        passes.pack_shared_memory, before, after, target="cuda", inputs={"X": x}, outputs={"Y": np.roll(x[::-1], -1)}
    )


def test_a_vector_access_keeps_its_alignment_beside_odd_bytes():
    lines = [
        'odd = T.alloc_buffer((35,), "int32", scope="shared")',
        'tile = T.alloc_buffer((32,), "int32", scope="shared")',
        "odd[t] = X[t]",
        "for v in T.vectorized(4):",
        "    tile[t * 4 + v] = X[t] + v",
        "Y[t] = tile[31 - t] + odd[7 - t]",
    ]
    kernel = run_both(kernel_of(lines))
    assert {buffer.name: buffer.offset for buffer in kernel.buffers} == {"tile": 0, "odd": 128}


def test_symbolic_sizes_come_last_and_share_a_slot_of_their_maximum():
    lines = [
        'flags = T.alloc_buffer((9,), "int8", scope="shared")',
        'a = T.alloc_buffer((n + 8,), "int64", scope="shared.dyn")',
        'b = T.alloc_buffer((n * 8 + 8,), "int32", scope="shared.dyn")',
        "flags[t] = P[t]",
        "a[P[t] + n] = X[t]",
        "Y[t] = a[P[7 - t] + n]",
        "b[P[t] * (n + 1)] = Y[t]",
        "Y[t] = b[t * (n + 1)] + flags[7 - t]",
    ]
    kernel = run_both(kernel_of(lines))
    assert {buffer.name: buffer.offset for buffer in kernel.buffers} == {"flags": 0, "a": 16, "b": 16}
    assert kernel.source.count("extern __shared__") == 1
    assert "T.max" in str(kernel.shared_bytes)


def test_views_and_pointers_move_with_their_buffer():
    lines = [
        *tiles(a=2, b=1),
        'halves = T.decl_buffer((16,), "int16", data=b.data)',
        *fill("a", 2),
        "b[0, t] = X[t]",
        'T.atomic_add(b.access_ptr("rw"), 1)',
        "Y[t] = halves[14 - t * 2] + a[1, t]",
    ]
    assert run_both(kernel_of(lines)).shared_bytes == 96


TWO_TYPES = [*tiles(a=1), *tiles(dtype="float32", b=1), *tiles(c=1)]
TWO_TYPES += [*fill("a", 1), *drain("a", 1), *fill("b", 1), *drain("b", 1), *fill("c", 1), *drain("c", 1)]


@pytest.mark.parametrize("target", ["vulkan", "webgpu"])
@pytest.mark.parametrize("entry", ["build", "lower", "loops", "attribute", "pass"])
def test_typed_storage_is_shared_only_within_one_element_type(target, entry):
    function = kernel_of(TWO_TYPES)
    program = {
        "lower": lambda: stratir.lower(function, target),
        "loops": lambda: stratir.lower(function),
        "attribute": lambda: function.with_attr("target", {"kind": target}),
        "pass": lambda: passes.pack_shared_memory(function, target),
    }.get(entry, lambda: function)()
    kernel = stratir.build(program, None if entry == "attribute" else target).kernels[0]
    offsets = {buffer.name: buffer.offset for buffer in kernel.buffers}
    assert kernel.shared_bytes == 64
    assert offsets["a"] == offsets["c"] != offsets["b"]


def test_cuda_shares_between_element_types():
    assert run_both(kernel_of(TWO_TYPES)).shared_bytes == 32


def test_static_buffers_above_48_kib_are_asked_for_at_launch():
    kernel = run_both(kernel_of([*tiles(a=2000), "a[1999, t] = X[t]", "Y[t] = a[1999, 7 - t]"]), "cuda -arch=sm_80")
    assert kernel.shared_bytes == 64000
    assert "extern __shared__" in kernel.source


def test_scratch_shares_no_bytes_with_its_own_reduction():
    """To do so would save a few bytes, and cost a barrier on each side."""

    @T.prim_func
    def main(X: T.Buffer((96,), "int32"), Y: T.Buffer((96,), "int32")):
        for _ in T.thread_binding(1, thread="blockIdx.x"):
            line = T.alloc_buffer((96,), "int32", scope="shared")
            whole = T.alloc_buffer((1,), "int32", scope="shared")
            for t in T.thread_binding(96, thread="threadIdx.x"):
                line[95 - t] = X[t]
            for t in T.thread_binding(96, thread="threadIdx.x"):
                with T.sblock("sum"):
                    k = T.axis.reduce(96, t)
                    with T.init():
                        whole[0] = 0
                    whole[0] = whole[0] + line[k]
            for t in T.thread_binding(96, thread="threadIdx.x"):
                Y[t] = X[t] - whole[0]

    assert len(stratir.build(main, "cuda").kernels[0].barriers) == 3
    x = numbers(96)
    assert_computes(main, [x], [x - x.sum(dtype="int32")], ("cuda",))
