"""Autoscheduled programs equal unscheduled ones, and their traces replay."""

import json
import os

import numpy as np
import pytest

import operator_graphs as graphs
import stratir
from stratir import te
from stratir._autoschedule import schedule_with
from stratir._inputs import made_up_arguments
from stratir.script import T, from_source

SEEDS = range(*map(int, os.environ.get("STRATIR_GRAPH_SEEDS", "0:16").split(":")))


def assert_same_results(program, sch, sizes=None, rounded=False):
    plain, scheduled = stratir.build(program, "cpu"), stratir.build(sch, "cpu")
    wanted, got = (made_up_arguments(plain._signature(None), sizes or {}) for _ in range(2))
    if rounded:
        wanted[0][...] = got[0][...] = np.round(got[0] * 8)
    plain(*wanted)
    scheduled(*got)
    for ours, theirs in zip(got, wanted, strict=True):
        scale = np.abs(np.nan_to_num(theirs.astype("float64"))).max(initial=0)
        tolerance = 0 if rounded else 2e-3 if theirs.dtype == "float32" else 1e-9
        np.testing.assert_allclose(
            ours, theirs, rtol=0, atol=tolerance * scale + tolerance / 100, err_msg=str(sch.trace)
        )


def assert_replays(program, sch):
    again = stratir.Schedule(program)
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), again)
    assert again.mod.script() == sch.mod.script()
    again = stratir.Schedule(program)
    exec("\n".join(sch.trace.as_python()), {"sch": again})
    assert again.mod.script() == sch.mod.script()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    program, sizes = graphs.random_graph(rng, rng.choice([300, 20_000, 300_000]))
    sch, knobs = schedule_with(program, "cpu", {})
    if seed % 2:
        sch, _ = schedule_with(program, "cpu", {name: int(rng.choice(options)) for name, options, _ in knobs})
    assert_replays(program, sch)
    assert_same_results(program, sch, sizes)


def outer_loops(sch):
    """The header of each loop nest at the top of the function."""
    lines = sch.mod.script().splitlines()
    indent = min(len(line) - len(line.lstrip()) for line in lines if line.lstrip().startswith("for "))
    return [line.strip() for line in lines if line.startswith(" " * indent + "for ")]


def assert_one_parallel_nest(sch):
    (header,) = outer_loops(sch)
    assert "T.parallel" in header


@pytest.mark.parametrize("norm", graphs.NORMS)
def test_a_norm_in_any_spelling_is_one_loop_over_rows(norm):
    program = graphs.program_of(lambda x: norm(x, [2]), (5, 101, 301))
    sch = stratir.autoschedule(program)
    assert_one_parallel_nest(sch)
    assert_same_results(program, sch)


@pytest.mark.parametrize(
    ("operator", "shape", "axes"),
    [
        (graphs.softmax, (3, 50, 31, 47), [1]),
        (graphs.blur, (401, 333), [0, 1]),
        (graphs.max_pool, (20, 91, 93), [1, 2]),
    ],
)
def test_columns_and_windows_are_fused_by_tile(operator, shape, axes):
    program = graphs.program_of(lambda x: operator(x, axes), shape)
    sch = stratir.autoschedule(program)
    assert_one_parallel_nest(sch)
    assert_same_results(program, sch)


@pytest.mark.parametrize(
    ("shape", "symbolic", "options"),
    [((2, 4, 301, 24), (), {"causal": True}), ((4, 400, 16), (), {"group": 2}), ((3, 110, 16), (0, 1), {})],
)
def test_attention_is_one_loop_over_blocks_of_rows(shape, symbolic, options):
    program = graphs.program_of(lambda x: graphs.attention(x, **options), shape, symbolic=symbolic)
    sch = stratir.autoschedule(program, {"kind": "cpu", "num-cores": 2})
    assert_one_parallel_nest(sch)
    assert_replays(program, sch)
    assert_same_results(program, sch, {f"n{axis}": shape[axis] for axis in symbolic})


@pytest.mark.parametrize("argmax", [graphs.argmax, graphs.first_argmax])
@pytest.mark.parametrize(("shape", "axes"), [((37, 203), [1]), ((300, 500), [0, 1])])
def test_an_argmax_keeps_the_first_of_equal_elements(argmax, shape, axes):
    program = graphs.program_of(lambda x: argmax(x, axes), shape)
    assert_same_results(program, stratir.autoschedule(program), rounded=True)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16"])
def test_other_types(dtype):
    program = graphs.program_of(lambda x: graphs.peak(graphs.permute(x, [1, 0, 2]), [2]), (33, 45, 70), dtype)
    assert_same_results(program, stratir.autoschedule(program), rounded=True)


def test_one_build_serves_all_symbolic_sizes():
    def build(x):
        return [graphs.softmax(x, [1]), graphs.permute(x, [1, 0]), graphs.total(x, [0]), graphs.total(x, [0, 1])]

    program = graphs.program_of(build, (0, 0), symbolic=(0, 1))
    sch = stratir.autoschedule(program)
    for rows, columns in [(0, 5), (5, 0), (1, 1), (3, 17), (70, 2100), (20_001, 3)]:
        assert_same_results(program, sch, {"n0": rows, "n1": columns})


@pytest.mark.parametrize("shape", [(1, 1), (0, 7), (7, 0), (1, 40), (40, 1)])
def test_empty_and_single_axes(shape):
    program = graphs.program_of(lambda x: graphs.to_the_end(graphs.softmax(x, [1]), [0]), shape)
    assert_same_results(program, stratir.autoschedule(program))


def test_a_vector_of_scales_does_not_break_up_the_rows():
    def build(x):
        squares = graphs.energy(x, [1])
        scale = te.compute(x.shape[1:], lambda j: te.exp(x[0, j]), "scale")
        return te.compute(x.shape, lambda i, j: x[i, j] / squares[i] * scale[j])

    program = graphs.program_of(build, (500, 300))
    sch = stratir.autoschedule(program)
    assert ["T.parallel" in header for header in outer_loops(sch)] == [False, True]
    assert_same_results(program, sch)


def test_small_work_gets_no_threads():
    assert "parallel" not in stratir.autoschedule(graphs.program_of(graphs.gelu, (8, 64))).mod.script()


def test_what_is_read_twice_is_inlined_only_if_it_is_cheap():
    def build(x):
        dear, cheap = graphs.elementwise(te.exp, x, "dear"), graphs.elementwise(lambda value: value + 1, x, "cheap")
        return [graphs.by_row(lambda a, b, n=n: a * b + n, dear, [], cheap, name=f"out{n}") for n in range(2)]

    script = stratir.autoschedule(graphs.program_of(build, (64,))).mod.script()
    assert '"dear"' in script
    assert '"cheap"' not in script


def test_a_long_chain_of_squares_does_not_grow_without_bound():
    def build(x):
        for _ in range(40):
            x = graphs.elementwise(lambda value: value * value - 0.5, x)
        return x

    program = graphs.program_of(build, (100,))
    assert_same_results(program, stratir.autoschedule(program))


def loops_over_x_and_y(body):
    head = 'def main(X: T.Buffer((300, 1000), "float32"), Y: T.Buffer((300, 1000), "float32")):'
    return from_source(f'@T.prim_func\n{head}\n    T.func_attr({{"tir.noalias": True}}){body}')


PLAIN_NESTS = {
    "independent": """
    for j, i in T.grid(1000, 300):
        Y[i, j] = T.exp(X[i, j])""",
    "a scan of each row": """
    for i in range(300):
        Y[i, 0] = X[i, 0]
        for j in range(1, 1000):
            Y[i, j] = Y[i, j - 1] + X[i, j]""",
    "a scalar for each row": """
    for i in range(300):
        total = T.alloc_buffer((1,), "float32")
        total[0] = 0.0
        for j in range(1000):
            total[0] += X[i, j] * X[i, j]
        for j in range(1000):
            Y[i, j] = X[i, j] / total[0]""",
    "an opaque block": """
    for i in range(300):
        with T.sblock("row"):
            for j in range(1000):
                Y[i, j] = X[i, 999 - j] * 2.0""",
}


@pytest.mark.parametrize("name", PLAIN_NESTS)
def test_plain_loops_get_threads_where_that_is_proven_safe(name):
    program = loops_over_x_and_y(PLAIN_NESTS[name])
    sch = stratir.autoschedule(program)
    assert_one_parallel_nest(sch)
    assert_replays(program, sch)
    assert_same_results(program, sch)


def test_a_wavefront_stays_serial():
    program = loops_over_x_and_y("""
    for i, j in T.grid(299, 999):
        Y[i + 1, j + 1] = (Y[i, j + 1] + Y[i + 1, j]) * 0.5 + X[i, j]""")
    sch = stratir.autoschedule(program)
    assert "parallel" not in sch.mod.script()
    assert_same_results(program, sch)


BLOCKS_AS_WRITTEN = {
    "a scatter": "Y[T.Cast('int32', T.abs(X[vi, vj]) * 9.0), vj] = X[vi, vj]",
    "a histogram": "Y[0, T.Cast('int32', T.abs(X[vi, vj]) * 9.0)] += 1.0",
    "the last one wins": "Y[0, vj] = X[vi, vj]",
    "a sum over a spatial axis": "Y[vi, 0] = Y[vi, 0] * 0.5 + X[vi, vj]",
    "a scan over a spatial axis": "Y[vi, vj] = Y[T.max(vi - 1, 0), vj] * 0.5 + X[vi, vj]",
    "in place": "X[vi, vj] = X[299 - vi, 999 - vj] + 1.0",
    "under a condition": "if X[vi, vj] > 0.0: Y[vi, vj] = X[vi, vj]",
}


@pytest.mark.parametrize("name", BLOCKS_AS_WRITTEN)
def test_a_block_that_works_unscheduled_still_works(name):
    program = loops_over_x_and_y(f"""
    for j, i in T.grid(1000, 300):
        with T.sblock("work"):
            vj, vi = T.axis.remap("SS", [j, i])
            {BLOCKS_AS_WRITTEN[name]}""")
    assert_same_results(program, stratir.autoschedule(program), rounded=True)


def test_a_norm_by_welfords_update_is_one_loop_over_rows():
    def combine(a, b):
        count, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / T.max(count, 1.0)
        return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share

    def build(x):
        welford = te.comm_reducer(combine, lambda *_: (0, 0, 0))
        count, mean, squares = graphs.reduce(welford, x, [1], lambda value, *_: (T.float32(1), value, T.float32(0)))
        return graphs.normalized(x, [1], mean, graphs.by_row(lambda a, b: a / b, squares, [], count))

    program = graphs.program_of(build, (200, 777))
    sch = stratir.autoschedule(program)
    assert_one_parallel_nest(sch)
    assert_same_results(program, sch)


def test_steps_in_time_stay_in_order_and_each_gets_threads():
    program = loops_over_x_and_y("""
    for step in range(3):
        for i, j in T.grid(298, 1000):
            Y[i + 1, j] = (X[i, j] + X[i + 2, j]) * 0.5
        for i, j in T.grid(298, 1000):
            X[i + 1, j] = Y[i + 1, j]""")
    sch = stratir.autoschedule(program)
    assert outer_loops(sch) == ["for step in range(3):"]
    assert sch.mod.script().count("T.parallel") == 2
    assert_same_results(program, sch)


def test_what_the_author_scheduled_stays_and_the_rest_is_scheduled():
    program = graphs.program_of(lambda x: graphs.gelu(graphs.total(x, [2])), (400, 200, 4))
    begun = stratir.Schedule(program)
    begun.parallel(begun.split(begun.get_loops("reduced")[0], [None, 7])[0])
    sch = stratir.autoschedule(begun)
    assert outer_loops(sch)[0] == outer_loops(begun)[0]
    assert "T.parallel" in outer_loops(sch)[1]
    assert_same_results(program, stratir.autoschedule(sch))


def test_every_function_of_a_module_is_scheduled():
    functions = {norm.__name__: graphs.program_of(lambda x, f=norm: f(x, [1]), (500, 300)) for norm in graphs.NORMS[:2]}
    sch = stratir.autoschedule(stratir.IRModule(functions))
    assert len(outer_loops(sch)) == 2
    assert_replays(stratir.IRModule(functions), sch)
