"""Kernels that press on what the GPU languages lack. A maker gives a function, its arguments and the right results."""

import numpy as np

from stratir.script import T

CASES = {}


def case(*variants):
    def register(make):
        for variant in variants or [()]:
            arguments = variant if isinstance(variant, tuple) else (variant,)
            name = "-".join([make.__name__, *map(str, arguments)])
            CASES[name] = lambda arguments=arguments: make(np.random.default_rng(0), *arguments)
        return make

    return register


def holds(name, call):
    """Whether `call(function, *arguments)` leaves the right results. It raises an AssertionError if not."""
    function, arguments, expected = CASES[name]()
    call(function, *arguments)
    for position, wanted in expected.items():
        if arguments[position].dtype.kind == "f":
            np.testing.assert_allclose(arguments[position], wanted, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(arguments[position], wanted)


def values(rng, shape, dtype):
    return rng.random(shape) < 0.5 if dtype == "bool" else rng.integers(-100, 100, shape).astype(dtype)


@case("bool", "int8", "uint8", "int16", "float16")
def neighbours_in_a_word(rng, dtype):
    """Each element of a word is stored by another thread, in shared memory and in a tensor of odd length."""

    @T.prim_func
    def reverse(X: T.Buffer((3, 61), dtype), Y: T.Buffer((3, 61), dtype)):
        for row in T.thread_binding(3, thread="blockIdx.x"):
            for t in T.thread_binding(61, thread="threadIdx.x"):
                line = T.alloc_buffer((61,), dtype, scope="shared")
                line[t] = X[row, t]
                if t != 7:
                    Y[row, t] = line[60 - t]

    x, y = values(rng, (2, 3, 61), dtype)
    return reverse, [x, y], {1: np.where(np.arange(61) == 7, y, x[:, ::-1])}


@case()
def stages_of_two_types(rng):
    @T.prim_func
    def stages(X: T.Buffer((64,), "float32"), Y: T.Buffer((64,), "float32")):
        for t in T.thread_binding(64, thread="threadIdx.x"):
            first = T.alloc_buffer((64,), "float32", scope="shared")
            whole = T.alloc_buffer((64,), "int32", scope="shared")
            again = T.alloc_buffer((64,), "int32", scope="shared")
            last = T.alloc_buffer((64,), "float32", scope="shared")
            first[t] = X[t]
            whole[t] = T.Cast("int32", first[63 - t])
            again[t] = whole[(t + 1) % 64] * 2
            last[t] = T.Cast("float32", again[63 - t])
            Y[t] = last[(t + 2) % 64]

    x = values(rng, 64, "float32")
    return stages, [x, np.zeros_like(x)], {1: np.roll((np.roll(x[::-1], -1) * 2)[::-1], -2)}


@case((8, "float32"), (4, "float32"), (4, "int8"), (8, "float16"), (32, "int32"))
def rotation_in_rows(rng, width, dtype):
    @T.prim_func
    def rotate(X: T.Buffer((6, width), dtype), Y: T.Buffer((6, width), dtype)):
        for row in T.thread_binding(6, thread="threadIdx.y"):
            for lane in T.thread_binding(width, thread="threadIdx.x"):
                held = T.alloc_buffer((width,), dtype, scope="warp")
                held[lane] = X[row, lane]
                Y[row, lane] = held[(lane + 3) % width]

    x = values(rng, (6, width), dtype)
    return rotate, [x, np.zeros_like(x)], {1: np.roll(x, -3, axis=1)}


@case(4, 8, 13, 64)
def sum_across_a_row(rng, width):
    @T.prim_func
    def row_sums(X: T.Buffer((3, width), "int32"), Y: T.Buffer((3,), "int32")):
        for row in T.thread_binding(3, thread="threadIdx.y"):
            for lane in T.thread_binding(width, thread="threadIdx.x"):
                with T.sblock("sum"):
                    i, k = T.axis.remap("SR", [row, lane])
                    with T.init():
                        Y[i] = 0
                    Y[i] = Y[i] + X[i, k]

    x = values(rng, (3, width), "int32")
    return row_sums, [x, np.zeros(3, "int32")], {1: x.sum(1)}


@case("float32", "int8")
def sizes_given_at_launch(rng, dtype):
    """The block and the shared array are both as long as a row."""

    @T.prim_func
    def reverse(X: T.Buffer(("rows", "n"), dtype), Y: T.Buffer(("rows", "n"), dtype)):
        rows, n = T.int32(), T.int32()
        for row in T.thread_binding(rows, thread="blockIdx.x"):
            for t in T.thread_binding(n, thread="threadIdx.x"):
                line = T.alloc_buffer((n,), dtype, scope="shared.dyn")
                line[t] = X[row, t]
                Y[row, t] = line[n - 1 - t]

    x = values(rng, (3, 37), dtype)
    return reverse, [x, np.zeros_like(x)], {1: x[:, ::-1]}


@case()
def barriers_under_conditions_from_memory(rng):
    """Every thread reads the same count from shared memory, which a browser cannot know."""

    @T.prim_func
    def rotate(X: T.Buffer((2, 32), "int32"), Steps: T.Buffer((2,), "int32"), Y: T.Buffer((2, 32), "int32")):
        for row in T.thread_binding(2, thread="blockIdx.x"):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                count = T.alloc_buffer((1,), "int32", scope="shared")
                line = T.alloc_buffer((32,), "int32", scope="shared")
                if t == 0:
                    count[0] = Steps[row]
                mine = X[row, t]
                for _ in range(count[0]):
                    line[t] = mine
                    mine = line[(t + 1) % 32]
                done = 0
                while done < 100:
                    if done == count[0]:
                        break
                    line[t] = mine
                    mine = line[(t + 2) % 32]
                    done += 1
                if count[0] > 3:
                    line[t] = mine
                    mine = line[31 - t]
                Y[row, t] = mine

    x = values(rng, (2, 32), "int32")
    wanted = np.stack([np.roll(x[0], -6), np.roll(x[1], -15)[::-1]])
    return rotate, [x, np.array([2, 5], "int32"), np.zeros_like(x)], {2: wanted}


@case("int32", "float32", "int8", "float16")
def histogram(rng, dtype):
    @T.prim_func
    def count(Keys: T.Buffer((4, 32), "int32"), Counts: T.Buffer((7,), dtype)):
        for row in T.thread_binding(4, thread="blockIdx.x"):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                bins = T.alloc_buffer((7,), dtype, scope="shared")
                if t < 7:
                    bins[t] = 0
                T.atomic_add(bins[Keys[row, t]], 1)
                if t < 7:
                    T.atomic_add(Counts[t], bins[t])

    keys = rng.integers(0, 7, (4, 32), "int32")
    return count, [keys, np.zeros(7, dtype)], {1: np.bincount(keys.ravel(), minlength=7)}


@case()
def one_tensor_under_two_types(rng):
    @T.prim_func
    def swap_bytes(X: T.Buffer((16,), "float32"), Y: T.Buffer((16,), "float32")):
        Bytes = T.decl_buffer((64,), "uint8", data=Y.data)
        for t in T.thread_binding(16, thread="threadIdx.x"):
            Y[t] = X[t]
            Bytes[t * 4 + 3] = Bytes[t * 4 + 3] ^ T.uint8(128)

    x = values(rng, 16, "float32")
    return swap_bytes, [x, np.zeros_like(x)], {1: -x}


@case()
def scalars_of_each_width(rng):
    @T.prim_func
    def mix(Y: T.Buffer((4,), "float32"), a: T.int8, b: T.uint16, c: T.float16, d: T.bool, e: T.float32):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            Y[t] = T.Select(d, T.Cast("float32", a) * T.Cast("float32", c), T.float32(0)) + T.Cast("float32", b) + e * t

    return mix, [np.zeros(4, "float32"), -3, 40000, 0.5, True, 2.0], {0: 39998.5 + 2 * np.arange(4)}


@case()
def constants_that_a_shader_cannot_write(rng):
    @T.prim_func
    def extremes(X: T.Buffer((2,), "float32"), Y: T.Buffer((2, 5), "float32")):
        for t in T.thread_binding(2, thread="threadIdx.x"):
            Y[t, 0] = T.max(X[t], T.float32("-inf"))
            Y[t, 1] = T.max_value("float32")
            Y[t, 2] = T.log(T.float32(0))
            Y[t, 3] = T.pow(X[t], T.float32(3))
            Y[t, 4] = T.Select(X[t] < 0, T.float32("nan"), T.float32(1))

    most = np.finfo("float32").max
    wanted = [[-2, most, -np.inf, -8, np.nan], [3, most, -np.inf, 27, 1]]
    return extremes, [np.array([-2, 3], "float32"), np.zeros((2, 5), "float32")], {1: wanted}


@case()
def names_of_each_language(rng):
    @T.prim_func
    def select(half: T.Buffer((8,), "int32"), var: T.Buffer((8,), "int32"), kernel: T.int32):
        for let in T.thread_binding(8, thread="threadIdx.x"):
            local = T.alloc_buffer((8,), "int32", scope="shared")
            local[let] = half[let]
            for loop in range(2):
                f32: T.let = T.min(local[7 - let], kernel)
                var[let] += T.Select(loop > 0, f32, 1)

    x = values(rng, 8, "int32")
    return select, [x, np.zeros_like(x), 9], {1: np.minimum(x[::-1], 9) + 1}


@case()
def int64_between_narrower_tensors(rng):
    """WebGPU has no 64-bit integers, and TVM's programs compute their indices and positions in them."""

    @T.prim_func
    def wide(
        A: T.Buffer((32,), "int32"),
        B: T.Buffer((32,), "int32"),
        Y: T.Buffer((9, 32), "int32"),
        R: T.Buffer((32,), "float32"),
    ):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            a: T.let = T.Cast("int64", A[t])
            b: T.let = T.Cast("int64", B[t])
            product: T.let = a * b + (b << 33) - a
            Y[0, t] = product >> 32
            Y[1, t] = product // (b * 4099 + 1)
            Y[2, t] = product % (b % 1000 + 1)
            Y[3, t] = T.Select(product < a * 1000, 1, 0) + T.Select(a + b >= b, 2, 0) + T.Select(a != b, 4, 0)
            Y[4, t] = T.max(product, -product) >> (b & 63)
            Y[5, t] = T.Cast("uint64", product) >> T.uint64(47)
            Y[6, t] = T.Cast("int64", T.Cast("float32", a >> 8) * 65536.0) >> 16
            Y[7, t] = A[T.Cast("int64", B[t]) % 32]
            total = T.int64(0)
            for k in range(a % 3, b % 7):
                total += a * k
            Y[8, t] = total >> 3
            R[t] = T.Cast("float32", T.if_then_else(t < 16, product, a % 5 - 3))

    a, b = rng.integers(-(2**29), 2**29, (2, 32))
    product = a * b + (b << 33) - a
    total = np.array([x * sum(range(x % 3, y % 7)) for x, y in zip(a, b, strict=True)])
    rows = [
        product >> 32,
        product // (b * 4099 + 1),
        product % (b % 1000 + 1),
        (product < a * 1000) + (a >= 0) * 2 + (a != b) * 4,
        abs(product) >> (b & 63),
        (product.astype("uint64") >> 47).astype("int64"),
        a >> 8,
        a[b % 32],
        total >> 3,
    ]
    arguments = [a.astype("int32"), b.astype("int32"), np.zeros((9, 32), "int32"), np.zeros(32, "float32")]
    return wide, arguments, {2: np.stack(rows).astype("int32"), 3: np.where(np.arange(32) < 16, product, a % 5 - 3)}


@case()
def an_index_past_the_end_that_is_never_reached(rng):
    @T.prim_func
    def pick(X: T.Buffer((4,), "int32"), Y: T.Buffer((4,), "int32"), count: T.int32):
        for t in T.thread_binding(4, thread="threadIdx.x"):
            line = T.alloc_buffer((4,), "int32", scope="shared")
            line[t] = X[t]
            for k in T.unroll(6):
                Y[t] += T.if_then_else(k < count, line[k], 0)

    x = values(rng, 4, "int32")
    return pick, [x, np.zeros_like(x), 3], {1: np.full(4, x[:3].sum())}
