import io
import re

import numpy as np
import pytest

import stratir
from lowering import assert_computes, numbers
from scripts import parse_body
from stratir.script import T, from_source


@T.prim_func
def spread(X: T.Buffer((3, 2, 70), "int32"), Y: T.Buffer((3, 2, 4), "int32")):
    total = T.sblock_alloc_buffer((3, 2), "int32", scope="shared")
    for b in T.thread_binding(3, thread="blockIdx.x"):
        for v in T.thread_binding(2, thread="vthread.x"):
            for t in T.thread_binding(64, thread="threadIdx.x"):
                for k in T.unroll(2):
                    with T.sblock("sum"):
                        vb, vv = T.axis.remap("SS", [b, v])
                        vk = T.axis.reduce(70, k * 64 + t)
                        T.where(k * 64 + t < 70)
                        with T.init():
                            total[vb, vv] = 0
                        total[vb, vv] += X[vb, vv, vk]
            for j in T.vectorized(4):
                Y[b, v, j] = total[b, 1 - v] + j


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_a_build_resumes_from_the_text_of_any_stage(target):
    dump = io.StringIO()
    stratir.lower(spread, target, dump=dump)
    x = numbers(3, 2, 70)
    for name in re.findall(r"^# after (\w+)$", dump.getvalue(), re.M):
        y = np.zeros((3, 2, 4), "int32")
        stage = from_source(stratir.lower(spread, target, after=name).script())
        stratir.build(stage, target, device="sim", verify=True)(x, y)
        np.testing.assert_array_equal(y, x.sum(2)[:, ::-1, None] + np.arange(4), name)


def test_an_unknown_pass_is_refused_with_the_known_ones():
    with pytest.raises(stratir.Error, match=r"(?s)no pass 'flatten' for cuda.*flatten_buffers"):
        stratir.lower(spread, "cuda", after="flatten")


def test_an_index_is_exact_where_its_product_passes_int32():
    program = parse_body(
        'for t in T.thread_binding(8, thread="threadIdx.x"):\n    Y[t] = X[t * n // 2000000000]',
        'X: T.Buffer((8,), "int32"), n: T.int32, Y: T.Buffer((8,), "int32")',
    )
    x = numbers(8)
    assert_computes(program, [x, 10**9], [x[np.arange(8) // 2]], ("cpu", "cuda"), compiled=True)
