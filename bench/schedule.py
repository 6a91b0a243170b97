"""Times a schedule of 30 primitives beside TVM, after checking that both give the same program."""

import argparse
import time
import timeit

import harness

PROGRAM = """
from tvm.script import tirx as T

@T.prim_func(s_tir=True)
def main(A: T.Buffer((1024, 512)), B: T.Buffer((512, 768)), Bias: T.Buffer((768,)), Out: T.Buffer((1024, 768))):
    C = T.sblock_alloc_buffer((1024, 768))
    D = T.sblock_alloc_buffer((1024, 768))
    for i, j, k in T.grid(1024, 768, 512):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
    for i, j in T.grid(1024, 768):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = C[vi, vj] + Bias[vj]
    for i, j in T.grid(1024, 768):
        with T.sblock("Out"):
            vi, vj = T.axis.remap("SS", [i, j])
            Out[vi, vj] = T.max(D[vi, vj], 0.0)
"""


def tile_for_a_gpu(sch):
    """30 primitives, and the look-ups between them."""
    product, epilogue = sch.get_sblock("C"), sch.get_sblock("Out")
    sch.compute_inline(sch.get_sblock("D"))
    i, j, k = sch.get_loops(product)
    i_block, i_thread, i_own = sch.split(i, [None, 16, 4])
    j_block, j_thread, j_own = sch.split(j, [None, 16, 4])
    k_stage, k_own = sch.split(k, [None, 16])
    sch.reorder(i_block, j_block, i_thread, j_thread, k_stage, k_own, i_own, j_own)
    grid, threads = sch.fuse(i_block, j_block), sch.fuse(i_thread, j_thread)
    sch.bind(grid, "blockIdx.x")
    sch.bind(threads, "threadIdx.x")
    sch.set_scope(product, 0, "local")
    sch.reverse_compute_at(epilogue, threads)
    for operand in (0, 1):
        shared, local = sch.cache_read(product, operand, "shared"), sch.cache_read(product, operand, "local")
        sch.compute_at(local, k_own)
        sch.compute_at(shared, k_stage)
        _, fetcher, lanes = sch.split(sch.fuse(*sch.get_loops(shared)[-2:]), [None, 256, 4])
        sch.bind(fetcher, "threadIdx.x")
        sch.vectorize(lanes)
    sch.unroll(k_own)
    sch.vectorize(sch.get_loops(epilogue)[-1])
    sch.decompose_reduction(product, k_stage)
    return sch.mod


class Server:
    def __init__(self, is_peer):
        import tvm

        self._tvm = tvm
        self._function = tvm.script.from_source(PROGRAM.split("\n\n", 1)[1], {"T": tvm.script.tirx})

    def _apply(self):
        return tile_for_a_gpu(self._tvm.s_tir.Schedule(self._function))

    def script(self):
        return self._apply()["main"].script()

    def agrees_with(self, script):
        other = self._tvm.script.from_source(script, {"T": self._tvm.script.tirx})
        self._tvm.ir.assert_structural_equal(self._apply()["main"], other)

    def measure(self):
        """Processor time, since a busy machine would interrupt the slower side more often."""
        return min(timeit.repeat(self._apply, timer=time.process_time, number=1, repeat=5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_peer_option(parser)
    options = parser.parse_args()
    with harness.Worker(__file__) as ours, harness.Worker(__file__, options.peer) as theirs:
        ours.call("agrees_with", theirs.call("script"))
        times = harness.interleaved_minimum([lambda: ours.call("measure"), lambda: theirs.call("measure")], 20)
    harness.print_row("schedule", "Stratir, ms", "TVM, ms", "ratio")
    harness.print_row("---", "---:", "---:", "---:")
    cells = [f"{seconds * 1e3:.2f}" for seconds in times]
    harness.print_row("a tiled matmul with an epilogue, 30 steps", *cells, f"{times[1] / times[0]:.1f}x")


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
