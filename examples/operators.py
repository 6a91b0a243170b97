"""Two operators without a schedule. Try: stratir bench examples/operators.py:matmul --autoschedule n=512"""

from stratir import te


def square_matmul():
    n = te.var("n")
    a, b = te.placeholder((n, n), name="A"), te.placeholder((n, n), name="B")
    k = te.reduce_axis((0, n), name="k")
    c = te.compute((n, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")
    return te.create_prim_func([a, b, c])


def row_softmax(width):
    x = te.placeholder((te.var("rows"), width), name="X")
    j, k = te.reduce_axis((0, width), name="j"), te.reduce_axis((0, width), name="k")
    peak = te.compute(x.shape[:1], lambda i: te.max(x[i, j], axis=j), name="peak")
    powers = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - peak[i]), name="powers")
    total = te.compute(x.shape[:1], lambda i: te.sum(powers[i, k], axis=k), name="total")
    return te.create_prim_func([x, te.compute(x.shape, lambda i, j: powers[i, j] / total[i], name="Y")])


matmul = square_matmul()
softmax = row_softmax(1024)
