import numpy as np
import pytest

import stratir
from lowering import EVERY_KIND, assert_computes, lowered_text, numbers
from scripts import parse_body
from stratir.script import T

BLOCKS = [(32, 1, 1), (8, 3, 1), (13, 5, 1), (20, 1, 1), (100, 1, 1), (96, 2, 1), (4, 6, 3), (33, 2, 2), (1, 7, 1)]


@pytest.mark.parametrize("axes", ["RSS", "SRS", "RRS", "RSR", "SSR", "RRR"])
@pytest.mark.parametrize("block", [*BLOCKS, (256, 1, 1), (1024, 1, 1), (2, 70, 1)])
def test_sums_over_any_axes_of_any_block_count_their_bias_once(block, axes):
    x, y, z = block
    kept = [(name, extent) for name, extent, kind in zip("xyz", block, axes, strict=True) if kind == "S"]
    shape, place = (1, *(extent for _, extent in kept)), ", ".join(["0", *(f"v{name}" for name, _ in kept)])
    program = parse_body(
        f"""
        for z in T.thread_binding({z}, thread="threadIdx.z"):
            for y in T.thread_binding({y}, thread="threadIdx.y"):
                for x in T.thread_binding({x}, thread="threadIdx.x"):
                    with T.sblock("sum"):
                        vx, vy, vz = T.axis.remap("{axes}", [x, y, z])
                        with T.init():
                            Y[{place}] = Bias[{place}]
                        Y[{place}] = Y[{place}] + X[vx, vy, vz]
        """,
        f'X: T.Buffer({block}, "int32"), Bias: T.Buffer({shape}, "int32"), Y: T.Buffer({shape}, "int32")',
    )
    values, bias = numbers(*block), numbers(*shape, seed=1)
    total = values.sum(tuple(at for at, kind in enumerate(axes) if kind == "R"), dtype="int32")
    assert_computes(program, [values, bias], [bias + total], EVERY_KIND)


@pytest.mark.parametrize(("threads", "rows"), [(32, 2), (13, 5), (70, 1), (256, 1), (5, 1)])
def test_every_thread_gets_the_same_argmax_in_ragged_rows(threads, rows):
    @T.prim_func
    def main(X: T.Buffer((7, 300), "int32"), Y: T.Buffer((7, threads), "int32")):
        place = T.sblock_alloc_buffer((7,), "int32", scope="local")
        top = T.sblock_alloc_buffer((7,), "int32", scope="local")
        for b in T.thread_binding(T.ceildiv(7, rows), thread="blockIdx.x"):
            for y in T.thread_binding(rows, thread="threadIdx.y"):
                for x in T.thread_binding(threads, thread="threadIdx.x"):
                    for k in range(T.ceildiv(300, threads)):
                        with T.sblock("best"):
                            vi = T.axis.spatial(7, b * rows + y)
                            vk = T.axis.reduce(300, k * threads + x)
                            T.where(b * rows + y < 7 and k * threads + x < 300)
                            with T.init():
                                place[vi] = -1
                                top[vi] = -1000
                            new_place: T.let = T.Select(top[vi] >= X[vi, vk], place[vi], vk)
                            new_top: T.let = T.Select(top[vi] >= X[vi, vk], top[vi], X[vi, vk])
                            place[vi] = new_place
                            top[vi] = new_top
                    if b * rows + y < 7:
                        Y[b * rows + y, x] = place[b * rows + y]

    x = numbers(7, 300)
    for target in EVERY_KIND:
        y = np.zeros((7, threads), "int32")
        stratir.build(main, target, device="sim")(x, y)
        np.testing.assert_array_equal(y, np.broadcast_to(y[:, :1], y.shape))
        np.testing.assert_array_equal(x[np.arange(7), y[:, 0]], x.max(1))


@pytest.mark.parametrize(("width", "rows"), [(1, 1), (7, 9), (32, 2), (45, 3), (200, 1)])
def test_the_numbers_of_threads_may_be_symbolic(width, rows):
    @T.prim_func
    def main(X: T.Buffer(("m", "n"), "int32"), Y: T.Buffer(("m",), "int32")):
        m, n = T.int32(), T.int32()
        for y in T.thread_binding(m, thread="threadIdx.y"):
            for x in T.thread_binding(n, thread="threadIdx.x"):
                with T.sblock("least"):
                    vy, vx = T.axis.remap("SR", [y, x])
                    with T.init():
                        Y[vy] = 20
                    Y[vy] = T.min(Y[vy], X[vy, vx])

    x = numbers(rows, width)
    assert_computes(main, [x], [np.minimum(x.min(1), 20)], EVERY_KIND)


@pytest.mark.parametrize(
    "loops",
    [
        ("b", "k", "x", "j"),
        ("b", "x", "j", "k"),
        ("b", "j", "k", "x"),
        ("b", "k", "j", "x"),
        ("k", "b", "x", "j"),
    ],
)
@pytest.mark.parametrize("kind", ["T.serial(3)", 'T.thread_binding(3, thread="vthread.x")'])
@pytest.mark.parametrize("has_init", [True, False])
def test_serial_and_virtual_loops_in_any_order(loops, kind, has_init):
    ranges = {
        "b": 'T.thread_binding(2, thread="blockIdx.x")',
        "x": 'T.thread_binding(16, thread="threadIdx.x")',
        "j": kind,
        "k": "T.serial(1, 5)",
    }
    lines = [f"{'    ' * depth}for {name} in {ranges[name]}:" for depth, name in enumerate(loops)]
    block = ["vi = T.axis.spatial(5, b * 3 + j)", "vk = T.axis.reduce(60, (k - 1) * 16 + x)"]
    block += ["T.where(b * 3 + j < 5 and (k - 1) * 16 + x < 60)"]
    block += ["with T.init():", "    Y[vi] = 7"] * has_init + ["Y[vi] = Y[vi] - X[vi, vk] + 2"]
    lines += [" " * 16 + 'with T.sblock("sum"):', *(" " * 20 + line for line in block)]
    program = parse_body("\n".join(lines), 'X: T.Buffer((5, 60), "int32"), Y: T.Buffer((5,), "int32")')
    x = numbers(5, 60)
    assert_computes(program, [x], [127 - x.sum(1, dtype="int32")], EVERY_KIND)


def test_a_reducer_of_its_own_for_a_running_softmax():
    @T.prim_func
    def main(X: T.Buffer((128,), "float32"), Top: T.Buffer((1,), "float32"), Sum: T.Buffer((1,), "float32")):
        for k in range(2):
            for x in T.thread_binding(64, thread="threadIdx.x"):
                with T.sblock("online"):
                    vk = T.axis.reduce(128, k * 64 + x)
                    with T.init():
                        Top[0] = T.float32(-1e30)
                        Sum[0] = T.float32(0)
                    top: T.let = T.max(Top[0], X[vk])
                    total: T.let = Sum[0] * T.exp(Top[0] - top) + T.Cast("float32", vk % 2) * T.exp(X[vk] - top)
                    Top[0] = top
                    Sum[0] = total

    x = numbers(128, dtype="float32") / 16
    assert_computes(main, [x], [x.max(keepdims=True), np.exp(x - x.max())[1::2].sum(keepdims=True)], EVERY_KIND)


def test_updates_under_a_condition_with_results_in_two_scopes():
    @T.prim_func
    def main(X: T.Buffer((40,), "int32"), Sum: T.Buffer((1,), "int32"), Y: T.Buffer((41,), "int32")):
        top = T.sblock_alloc_buffer((1,), "int32", scope="local")
        for x in T.thread_binding(40, thread="threadIdx.x"):
            with T.sblock("positive"):
                vx = T.axis.reduce(40, x)
                if X[vx] > 0:
                    Sum[0] += X[vx]
            with T.sblock("best"):
                vx = T.axis.reduce(40, x)
                with T.init():
                    top[0] = -99
                    Y[40] = -1
                if X[vx] > top[0]:
                    top[0] = X[vx]
                    Y[40] = vx
            Y[x] = top[0]

    x = np.random.default_rng(0).permutation(40).astype("int32") - 20
    assert_computes(main, [x], [np.int32([7 + 190]), np.int32([19] * 40 + [x.argmax()])], EVERY_KIND)


def test_a_written_allreduce_may_store_to_a_tensor():
    @T.prim_func
    def main(X: T.Buffer((3, 48), "int32"), Y: T.Buffer((3,), "int32")):
        y = T.launch_thread("threadIdx.y", 3)
        x = T.launch_thread("threadIdx.x", 48)
        with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", T.reinterpret("handle", T.uint64(0))):
            T.tvm_thread_allreduce(T.uint32(1), X[y, x], x < 40, Y[y], x)

    x = numbers(3, 48)
    assert_computes(main, [x], [x[:, :40].sum(1, dtype="int32")], EVERY_KIND)


def reduction(update, axis="threadIdx.x"):
    return parse_body(
        f"""
        for x in T.thread_binding(16, thread="{axis}"):
            with T.sblock("fold"):
                vx = T.axis.reduce(16, x)
                with T.init():
                    Y[0] = 1.0
                Y[0] = {update}
        """,
        'X: T.Buffer((16,), "float32"), Y: T.Buffer((1,), "float32")',
    )


@pytest.mark.parametrize("update", ["Y[0] * 0.5 + X[vx]", "X[vx] - Y[0]", "X[vx]", "Y[0] / X[vx]"])
def test_an_update_that_cannot_be_regrouped_is_refused(update):
    with pytest.raises(stratir.Error, match=r"'fold' reduces across threadIdx.x.*regrouped"):
        stratir.lower(reduction(update), "cuda")


def test_a_reduction_across_blocks_is_refused_and_one_across_virtual_threads_works():
    with pytest.raises(stratir.Error, match=r"blockIdx.x.*cannot wait"):
        stratir.lower(reduction("Y[0] + X[vx]", "blockIdx.x"), "cuda")
    x = numbers(16, dtype="float32")
    assert_computes(reduction("Y[0] + X[vx]", "vthread.x"), [x], [x.sum(keepdims=True) + 1])


@pytest.mark.parametrize("depth", [0, 5])
def test_the_init_moves_out_of_its_loops_and_does_not_run_without_them(depth):
    @T.prim_func
    def main(X: T.Buffer(("n", 6), "int32"), Y: T.Buffer((6,), "int32")):
        n = T.int32()
        for k, j in T.grid(n, 8):
            with T.sblock("sum"):
                vk, vj = T.axis.reduce(n, k), T.axis.spatial(6, j)
                T.where(j < 6)
                with T.init():
                    Y[vj] = vj
                Y[vj] = Y[vj] + X[vk, vj]

    assert "k == 0" not in lowered_text(main)
    x = numbers(depth, 6)
    assert_computes(main, [x], [(np.arange(6) + x.sum(0) if depth else np.full(6, 7)).astype("int32")])


def test_the_init_of_a_tile_moves_out_under_fused_outer_loops():
    @T.prim_func
    def main(X: T.Buffer((2, 3, 5, 4), "int32"), Y: T.Buffer((2, 3, 4), "int32")):
        for task in range(6):
            tile = T.alloc_buffer((4,), "int32", scope="local")
            for k, j in T.grid(5, 4):
                with T.sblock("sum"):
                    a, b = T.axis.spatial(2, task // 3), T.axis.spatial(3, task % 3)
                    vk, vj = T.axis.remap("RS", [k, j])
                    with T.init():
                        tile[vj] = a
                    tile[vj] = tile[vj] + X[a, b, vk, vj]
            for j in range(4):
                Y[task // 3, task % 3, j] = tile[j]

    assert "k == 0" not in lowered_text(main)
    x = numbers(2, 3, 5, 4)
    assert_computes(main, [x], [(x.sum(2) + np.arange(2).reshape(2, 1, 1)).astype("int32")])
