"""`te.scan`, under both kinds of schedule."""

import numpy as np
import pytest

import stratir
from lowering import assert_computes, numbers
from stratir import te


def running_sum(steps, width=10, reads=lambda state, t, i: state[t - 1, i]):
    x = te.placeholder((steps, width), "int32", "X")
    state = te.placeholder((steps, width), "int32", "state")
    first = te.compute((1, width), lambda _, i: x[0, i], "first")
    twice = te.compute((steps, width), lambda t, i: reads(state, t, i) * 2, "twice")
    update = te.compute((steps, width), lambda t, i: twice[t, i] // 2 + x[t, i], "update")
    return x, state, first, twice, update, te.scan(first, update, state, inputs=[x])


def both_forms(arguments, schedule=None):
    schedule = schedule or te.create_schedule(arguments[-1].op)
    return te.create_prim_func(arguments), te.create_prim_func(arguments, schedule=schedule)


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_running_sum(steps, is_symbolic):
    x, *_, total = running_sum(te.var("m") if is_symbolic else steps)
    values = numbers(steps, 10)
    for function in both_forms([x, total]):
        assert_computes(function, [values], [values.cumsum(0, dtype="int32")], compiled=True)


@pytest.mark.parametrize("cell", ["root", "inline", "attached", "cached"])
def test_each_step_is_a_launch(cell):
    x, state, first, twice, update, total = running_sum(te.var("m"))
    s = te.create_schedule(total.op)
    for tensor in [first, twice, update] if cell == "root" else [first, update]:
        block, thread = s[tensor].split(tensor.op.axis[1], factor=4)
        s[tensor].bind(block, te.thread_axis("blockIdx.x"))
        s[tensor].bind(thread, te.thread_axis("threadIdx.x"))
    if cell == "root":
        s[twice].compute_at(s[total], total.op.scan_axis)
    elif cell == "inline":
        s[twice].compute_inline()
    else:
        s[twice].compute_at(s[update], thread)
    if cell == "cached":
        for cache in (s.cache_read(state, "shared", [twice]), s.cache_read(x, "shared", [update])):
            s[cache].compute_at(s[update], block)
    function = te.create_prim_func([x, total], schedule=s)
    for values in (numbers(1, 10), numbers(5, 10)):
        assert_computes(function, [values], [values.cumsum(0, dtype="int32")], targets=("cuda", "cpu"))


def test_two_states_with_a_reduction_between_other_stages():
    x, w = te.placeholder((6, 3), "int32", "X"), te.placeholder((3, 3), "int32", "W")
    h, c = (te.placeholder((6, 3), "int32", name) for name in "hc")
    ones = te.compute((2, 3), lambda t, i: 1, "ones")
    shifted = te.compute((6, 3), lambda t, i: x[t, i] + ones[0, i], "shifted")
    k = te.reduce_axis((0, 3), "k")
    mixed = te.compute((6, 3), lambda t, i: te.sum(h[t - 1, k] * w[k, i], axis=k), "mixed")
    next_c = te.compute((6, 3), lambda t, i: c[t - 2, i] + mixed[t, i] % 7, "next_c")
    next_h = te.compute((6, 3), lambda t, i: next_c[t, i] - shifted[t, i], "next_h")
    hs, cs = te.scan([ones, ones], [next_h, next_c], [h, c])
    out = te.compute((6, 3), lambda t, i: hs[5 - t, i] + cs[t, i] + shifted[t, i], "out")

    xs, ws = numbers(6, 3), numbers(3, 3, seed=1)
    want_h, want_c = np.ones((2, 6, 3), "int32")
    for t in range(2, 6):
        want_c[t] = want_c[t - 2] + want_h[t - 1] @ ws % 7
        want_h[t] = want_c[t] - xs[t] - 1
    expected = [want_h[::-1] + want_c + xs + 1]
    blocks, loops = both_forms([x, w, out])
    for function in (blocks, loops, stratir.autoschedule(blocks, "cpu").mod["main"]):
        assert_computes(function, [xs, ws], expected)
    assert_computes(stratir.autoschedule(blocks, "cuda").mod["main"], [xs, ws], expected, targets=("cuda",))


def test_steps_cannot_be_made_parallel():
    x, *_, total = running_sum(5)
    sch = stratir.Schedule(te.create_prim_func([x, total]))
    with pytest.raises(stratir.ScheduleError):
        sch.parallel(sch.get_loops("update")[0])


def test_what_a_step_cannot_know_is_refused():
    with pytest.raises(stratir.Error, match=r"(?s)at step t, 'twice' reads 'state' at step t.*state\[t, i\]"):
        running_sum(5, reads=lambda state, t, i: state[t, i])
    x, state, first, twice, update, total = running_sum(5)
    with pytest.raises(stratir.Error, match="does not have the dtype and the shape of the state"):
        te.scan(first, te.compute((4, 10), lambda t, i: x[t, i]), state)
    with pytest.raises(stratir.Error, match="one init, one update and one placeholder"):
        te.scan([first], [update, twice], state)
    outside = te.compute((5, 10), lambda t, i: total[t, i] + twice[t, i], "outside")
    for arguments, message in [([x, outside], "only within a step"), ([x, first, total], "lives in the result")]:
        for schedule in (None, te.create_schedule(arguments[-1].op)):
            with pytest.raises(stratir.Error, match=message):
                te.create_prim_func(arguments, schedule=schedule)


def test_a_prefetch_is_checked_and_changes_nothing():
    x, _, first, _, update, total = running_sum(5)
    s = te.create_schedule(total.op)
    before = te.create_prim_func([x, total], schedule=s).script()
    s[update].prefetch(x, update.op.axis[1], 2)
    assert te.create_prim_func([x, total], schedule=s).script() == before
    with pytest.raises(stratir.ScheduleError, match="is not a loop of 'update'"):
        s[update].prefetch(x, first.op.axis[1], 2)
