"""Programs for cpu_kernels.py that TVM 0.27 builds too. Each is its text, and its tensors' shapes and dtypes."""

import textwrap


def function(tensors, body, noalias=True):
    """`tensors` gives each parameter's shape, or its shape and dtype."""
    described = {name: entry if isinstance(entry[-1], str) else (entry, "float32") for name, entry in tensors.items()}
    head = ", ".join(f'{name}: T.Buffer({shape}, "{dtype}")' for name, (shape, dtype) in described.items())
    attributes = 'T.func_attr({"tirx.noalias": True})\n' if noalias else ""
    text = textwrap.indent(attributes + textwrap.dedent(body).strip(), "    ")
    return f"@T.prim_func(s_tir=True)\ndef main({head}):\n{text}\n", list(described.values())


def tiled_matmul(size, rows=4, columns=64, inner="T.unroll", source="float32", total="float32"):
    """A register tile, with the predicates that a split leaves where the tile does not divide the size."""
    where = f"T.where(io * {rows} + ii < {size} and jo * {columns} + ji < {size})"
    place = f"io * {rows} + ii, jo * {columns} + ji"
    square = (size, size)
    return function(
        {"A": (square, source), "B": (square, source), "C": (square, total)},
        f"""
        tile = T.sblock_alloc_buffer({square}, "{total}", scope="local")
        for io in T.parallel({-(-size // rows)}):
            for jo in range({-(-size // columns)}):
                for ii in {inner}({rows}):
                    for ji in T.vectorized({columns}):
                        with T.sblock("init"):
                            {where}
                            tile[{place}] = T.{total}(0)
                for k in range({size}):
                    for ii in {inner}({rows}):
                        for ji in T.vectorized({columns}):
                            with T.sblock("update"):
                                {where}
                                tile[{place}] += (T.Cast("{total}", A[io * {rows} + ii, k])
                                                  * T.Cast("{total}", B[k, jo * {columns} + ji]))
                for ii in {inner}({rows}):
                    for ji in T.vectorized({columns}):
                        with T.sblock("store"):
                            {where}
                            C[{place}] = tile[{place}]
        """,
    )


def elementwise(value, dtype="float32", out=None, noalias=True):
    shape = (48, 200)
    tensors = {"A": (shape, dtype), "B": (shape, dtype), "C": (shape, out or dtype)}
    text = value.replace("$a", "A[i, j]").replace("$b", "B[i, j]")
    return function(tensors, f"for i, j in T.grid{shape}:\n    C[i, j] = {text}", noalias)


SCHEDULED = {
    "tiled matmul 256": tiled_matmul(256),
    "tiled matmul 250": tiled_matmul(250),
    "tiled matmul, tile not unrolled": tiled_matmul(192, 6, 32, "range"),
    "tiled matmul, int8 into int32": tiled_matmul(128, 4, 32, source="int8", total="int32"),
    "tiled matmul, float16 into float32": tiled_matmul(128, 4, 32, source="float16"),
    "blocked matmul that sums in memory": function(
        {"A": (256, 256), "B": (256, 256), "C": (256, 256)},
        """
        for io, jo in T.grid(8, 8):
            for ii in range(32):
                for ji in T.vectorized(32):
                    C[io * 32 + ii, jo * 32 + ji] = T.float32(0)
            for ko, ii, ki in T.grid(64, 32, 4):
                for ji in T.vectorized(32):
                    C[io * 32 + ii, jo * 32 + ji] += A[io * 32 + ii, ko * 4 + ki] * B[ko * 4 + ki, jo * 32 + ji]
        """,
    ),
    "convolution, channels last": function(
        {"X": (28, 28, 16), "W": (3, 3, 16, 32), "Y": (28, 28, 32)},
        """
        for h in T.parallel(28):
            for wo in range(7):
                for wi in T.unroll(4):
                    for f in T.vectorized(32):
                        Y[h, wo * 4 + wi, f] = T.float32(0)
                for r, s, c in T.grid(3, 3, 16):
                    for wi in T.unroll(4):
                        for f in T.vectorized(32):
                            Y[h, wo * 4 + wi, f] += W[r, s, c, f] * T.if_then_else(
                                1 <= h + r and h + r < 29 and 1 <= wo * 4 + wi + s and wo * 4 + wi + s < 29,
                                X[h + r - 1, wo * 4 + wi + s - 1, c], T.float32(0))
        """,
    ),
    "depthwise convolution, stride 2": function(
        {"X": (8, 65, 65), "W": (8, 3, 3), "Y": (8, 32, 32)},
        """
        for c, h, wo in T.grid(8, 32, 2):
            for w in T.vectorized(16):
                Y[c, h, wo * 16 + w] = T.float32(0)
            for r, s in T.grid(3, 3):
                for w in T.vectorized(16):
                    Y[c, h, wo * 16 + w] += X[c, h * 2 + r, (wo * 16 + w) * 2 + s] * W[c, r, s]
        """,
    ),
    "tiled transpose": function(
        {"A": (128, 128), "B": (128, 128)},
        """
        for io, jo, ii in T.grid(16, 16, 8):
            for ji in T.vectorized(8):
                B[io * 8 + ii, jo * 8 + ji] = A[jo * 8 + ji, io * 8 + ii]
        """,
    ),
    "blur of bytes": function(
        {"X": ((66, 258), "uint8"), "Y": ((64, 256), "uint8")},
        """
        for y in T.parallel(64):
            rows = T.alloc_buffer((3, 256), "uint16", scope="local")
            for r, xo in T.grid(3, 8):
                for x in T.vectorized(32):
                    rows[r, xo * 32 + x] = (T.Cast("uint16", X[y + r, xo * 32 + x])
                        + T.Cast("uint16", X[y + r, xo * 32 + x + 1]) + T.Cast("uint16", X[y + r, xo * 32 + x + 2]))
            for xo in range(8):
                for x in T.vectorized(32):
                    Y[y, xo * 32 + x] = T.Cast(
                        "uint8", (rows[0, xo * 32 + x] + rows[1, xo * 32 + x] + rows[2, xo * 32 + x]) // T.uint16(9))
        """,
    ),
}

UNSCHEDULED = {
    "add": elementwise("$a + $b"),
    "add, without noalias": elementwise("$a + $b", noalias=False),
    "bias and relu": elementwise("T.max($a + B[0, j], T.float32(0))"),
    "float16 multiply-add": elementwise("$a * $b + $a", "float16"),
    "gelu": elementwise("$a * T.float32(0.5) * (T.float32(1) + T.erf($a * T.float32(0.70710678)))"),
    "quantise": elementwise('T.Cast("int8", T.max(T.min(T.round($a * 40), 127), -128))', out="int8"),
    "integer division": elementwise("$a // 7 + $b % 5", "int32"),
    "matmul": function(
        {"A": (96, 96), "B": (96, 96), "C": (96, 96)},
        """
        for i, j, k in T.grid(96, 96, 96):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] += A[vi, vk] * B[vk, vj]
        """,
    ),
    "int8 dense layer": function(
        {"A": ((32, 256), "int8"), "B": ((64, 256), "int8"), "C": ((32, 64), "int32")},
        """
        for i, j in T.grid(32, 64):
            C[i, j] = 0
            for k in range(256):
                C[i, j] += T.Cast("int32", A[i, k]) * T.Cast("int32", B[j, k])
        """,
    ),
    "softmax": function(
        {"X": (32, 500), "Y": (32, 500)},
        """
        for i in range(32):
            top = T.alloc_buffer((1,), "float32", scope="local")
            total = T.alloc_buffer((1,), "float32", scope="local")
            top[0] = T.min_value("float32")
            total[0] = T.float32(0)
            for j in range(500):
                top[0] = T.max(top[0], X[i, j])
            for j in range(500):
                Y[i, j] = T.exp(X[i, j] - top[0])
                total[0] += Y[i, j]
            for j in range(500):
                Y[i, j] = Y[i, j] / total[0]
        """,
    ),
    "pad": function(
        {"X": (8, 56, 56), "Y": (8, 58, 58)},
        """
        for c, h, w in T.grid(8, 58, 58):
            Y[c, h, w] = T.if_then_else(1 <= h and h < 57 and 1 <= w and w < 57, X[c, h - 1, w - 1], T.float32(0))
        """,
    ),
    "convolution, channels first": function(
        {"X": (8, 30, 30), "W": (8, 8, 3, 3), "Y": (8, 28, 28)},
        """
        for f, h, w in T.grid(8, 28, 28):
            Y[f, h, w] = T.float32(0)
            for c, r, s in T.grid(8, 3, 3):
                Y[f, h, w] += X[c, h + r, w + s] * W[f, c, r, s]
        """,
    ),
    "max pool, stride 2": function(
        {"X": (8, 64, 64), "Y": (8, 32, 32)},
        """
        for c, h, w in T.grid(8, 32, 32):
            Y[c, h, w] = T.min_value("float32")
            for r, s in T.grid(2, 2):
                Y[c, h, w] = T.max(Y[c, h, w], X[c, h * 2 + r, w * 2 + s])
        """,
    ),
    "transpose": function({"A": (100, 120), "B": (120, 100)}, "for i, j in T.grid(120, 100):\n    B[i, j] = A[j, i]"),
    "grey from three channels": function(
        {"X": (4096, 3), "Y": (4096,)},
        "for i in range(4096):\n    Y[i] = X[i, 0] * 0.3 + X[i, 1] * 0.6 + X[i, 2] * 0.1",
    ),
    "prefix sum": function({"X": (8192,), "Y": (8193,)}, "for i in range(8192):\n    Y[i + 1] = Y[i] + X[i]"),
}

PROGRAMS = SCHEDULED | UNSCHEDULED
