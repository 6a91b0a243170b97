"""How the time and the memory of a build grow when a program is ten times the size. The goal is at most 15 times.

A build goes from script text to kernel source, without the target's own compiler. Each runs in a process of its own,
which gives its CPU time and how far it raised the peak of memory. The smaller build's time is a mean of ten.
"""

import argparse
import multiprocessing
import resource
import textwrap
import time

import harness

import stratir
from stratir.script import from_source

# Less than this is the allocator's doing and not the program's.
LEAST_MEGABYTES = 1.0
TENSORS = 'X: T.Buffer((4096, 64)), Y: T.Buffer((4096, 64)), F: T.Buffer(2**18), K: T.Buffer(64, "int32"), n: T.int32'


def each(count, line):
    return "\n".join(line.format(i=i, next=i + 1) for i in range(count))


def under(header, body):
    return f"{header}:\n{textwrap.indent(body, '    ')}"


def kernel(body):
    return under('for t in T.thread_binding(64, thread="threadIdx.x")', body)


def one_block(body):
    return under('for b0 in T.thread_binding(1, thread="blockIdx.x")', body)


def balanced_sum(first, last):
    if first == last:
        return f"X[{first}, t] * {first}.5"
    middle = (first + last) // 2
    return f"({balanced_sum(first, middle)} + {balanced_sum(middle + 1, last)})"


def chain_of_buffers(count, scope):
    declare = f'B{{next}} = T.alloc_buffer((64,), "float32", scope="{scope}")'
    source = "63 - t" if scope == "shared" else "t"
    step = f"{declare}\nB{{next}}[t] = B{{i}}[{source}] + 1.0"
    return kernel(f"{declare.format(next=0)}\nB0[t] = X[0, t]\n{each(count, step)}\nY[0, t] = B{count}[t]")


def chain_of_kernels(count):
    declare = each(count + 1, 'G{i} = T.sblock_alloc_buffer((64,), "float32")')
    steps = each(count, kernel("G{next}[t] = G{i}[63 - t] + 1.0"))
    return "\n".join([declare, kernel("G0[t] = X[0, t]"), steps, kernel(f"Y[0, t] = G{count}[t]")])


REDUCTION = """\
for k in range(64):
    with T.sblock("sum{i}"):
        row, column = T.axis.remap("SR", [t, k])
        with T.init():
            Y[{i}, row] = 0.0
        Y[{i}, row] += X[row, column]"""
RAGGED = """\
for tile in range(8):
    for lane in T.vectorized(8):
        if tile * 8 + lane < 61:
            Y[{i}, tile * 8 + lane] = X[{i}, tile * 8 + lane] + 1.0"""
ELIF = "elif K[t] == {i}:\n    Y[{i}, t] = 1.0"
GUARDED = "if a * 8 + b < 61:\n    Y[{i}, a * 8 + b] += 1.0"
STAGE = 'S = T.alloc_buffer(({}, 64), "float32", scope="shared")\n'

# The smaller size, and the body for a size.
SHAPES = {
    "statements": (200, lambda n: kernel(each(n, "Y[{i}, t] = X[{i}, t] + 1.0"))),
    "statements on columns": (200, lambda n: kernel(each(n, "F[t * 2048 + {i}] = X[{i}, t]"))),
    "statements in a loop": (100, lambda n: kernel(under("for k in range(8)", each(n, "F[{i} * 64 + t] += X[k, t]")))),
    "updates of one scalar": (200, lambda n: kernel(f"s = X[0, t]\n{each(n, 's = s * X[{i}, t]')}\nY[0, t] = s")),
    "branches": (200, lambda n: kernel(each(n, "if K[t] > {i}:\n    Y[{i}, t] = 1.0"))),
    "a chain of elif": (30, lambda n: kernel("if K[t] < 0:\n    pass\n" + each(n, ELIF))),
    "a long condition": (30, lambda n: kernel("K[t] = " + " and ".join(f"X[{i}, t] > 0.0" for i in range(n)))),
    "loops": (100, lambda n: kernel(each(n, "for k in range(3):\n    Y[{i}, t] += X[k, t]"))),
    "reductions": (100, lambda n: kernel(each(n, REDUCTION))),
    "ragged vector loops": (50, lambda n: one_block(each(n, RAGGED))),
    "ragged statements in one tile": (
        100,
        lambda n: one_block(under("for a, b in T.grid(8, 8)", each(n, GUARDED))),
    ),
    "local buffers": (100, lambda n: chain_of_buffers(n, "local")),
    "shared buffers": (100, lambda n: chain_of_buffers(n, "shared")),
    "exchanges through one buffer": (
        100,
        lambda n: kernel(STAGE.format(1) + each(n, "S[0, t] = X[{i}, t]\nY[{i}, t] = S[0, (t + {next}) % 64]")),
    ),
    "rows of one buffer": (
        100,
        lambda n: kernel(
            f'S = T.alloc_buffer(({n}, 8), "float32", scope="shared")\n'
            + each(n, "if t < 8:\n    S[{i}, t] = X[{i}, t]")
            + "\n"
            + each(n, "Y[{i}, t] = S[{i}, t // 8]")
        ),
    ),
    "a chain through an argument": (100, lambda n: kernel(each(n, "Y[{next}, t] = Y[{i}, 63 - t] + 1.0"))),
    "kernels": (100, lambda n: each(n, kernel("Y[{i}, t] = X[{i}, t] + 1.0"))),
    "kernels with temporaries": (100, chain_of_kernels),
    "a wide expression": (200, lambda n: kernel(f"Y[0, t] = {balanced_sum(0, n - 1)}")),
    "a deep expression": (150, lambda n: kernel("Y[0, t] = " + " + ".join(f"X[{i}, t]" for i in range(n)))),
    "repeated loads": (100, lambda n: kernel("Y[0, t] = " + " + ".join(f"X[{i}, t] * X[{i}, t]" for i in range(n)))),
    "a long index": (
        100,
        lambda n: kernel(f"Y[0, t] = X[({' + '.join(f't // {i + 2}' for i in range(n))}) % 4096, t]"),
    ),
    "a long product": (20, lambda n: kernel(f"K[t] = K[({' * '.join(f'(t + n + {i})' for i in range(n))}) % 64]")),
    "named subexpressions": (
        200,
        lambda n: kernel(f"v0: T.let = K[t]\n{each(n, 'v{next}: T.let = v{i} * v{i} + t')}\nK[t] = v{n}"),
    ),
    "named indices": (
        200,
        lambda n: kernel(f"v0: T.let = t\n{each(n, 'v{next}: T.let = (v{i} * 3 + v{i} // 2) % 64')}\nK[t] = v{n}"),
    ),
    "shared subexpressions": (
        60,
        lambda n: kernel(f"v = T.meta_var(X[0, t])\n{each(n, 'v = T.meta_var(v * v + 1.0)')}\nY[0, t] = v"),
    ),
}


def script_of(shape, size):
    return "@T.prim_func\n" + under(f"def main({TENSORS})", SHAPES[shape][1](size))


def measure(text, target, repeats):
    """Seconds and megabytes."""
    stratir.build(from_source(script_of("statements", 1)), target, device="sim")
    before, start, grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time(), 0
    for _ in range(repeats):
        stratir.build(from_source(text), target, device="sim")
        grown = grown or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return (time.process_time() - start) / repeats, max(grown / 1024, LEAST_MEGABYTES)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", help=f"by default all of: {', '.join(SHAPES)}")
    parser.add_argument("--targets", default="cpu,cuda,vulkan")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    harness.print_row("program", "target", "larger size", "its time", "time", "its memory", "memory", first_width=30)
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for shape in options.shapes or SHAPES:
            for target in options.targets.split(","):
                size = SHAPES[shape][0]
                jobs = [(script_of(shape, size), target, 10), (script_of(shape, 10 * size), target, 1)]
                turns = [[pool.apply(measure, job) for job in jobs] for _ in range(options.rounds)]
                small, large = map(min, zip(*turns, strict=True))
                slower, larger = large[0] / small[0], large[1] / small[1]
                cells = f"{large[0] * 1e3:.0f} ms", f"{slower:.1f}x", f"{large[1]:.0f} MB", f"{larger:.1f}x"
                harness.print_row(shape, target, 10 * size, *cells, first_width=30)


if __name__ == "__main__":
    main()
