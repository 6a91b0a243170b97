"""Fused attention on tensor cores: softmax(Q Kᵀ / √d) V in one kernel, with no matrix of scores in memory.

    python examples/attention.py [--causal] [--source]

It needs no GPU: the kernel runs in the simulator, which checks every access, and NVRTC reports its registers.

A block takes 64 queries, 16 for each warp, and walks over the keys 64 at a time. The softmax is online: each row keeps
its largest score so far and the sum of its weights, and what it has added up shrinks whenever the largest score grows.
"""

import argparse
import math

import numpy as np

import stratir
from stratir import te
from stratir.script import T

WARPS = 4
TILE = 16 * WARPS
PIPELINE = {
    "software_pipeline_stage": [0, 0, 1],
    "software_pipeline_order": [0, 1, 2],
    "software_pipeline_async_stages": [0],
}


def attention(width=64, causal=False, dtype="float16", heads=None, length=None):
    """The kernel for heads of `width` elements, a multiple of 16. Sizes that are left out are symbolic."""
    heads, length = heads or te.var("heads"), length or te.var("length")
    scale = math.log2(math.e) / math.sqrt(width)  # exp2 is one instruction
    chunks = width // 8  # of 16 bytes in a row

    @T.macro
    def fetch(tile, source, head, first, thread):
        """The whole block copies 64 rows, and fills those past the end with zeros."""
        for part in T.unroll(TILE * chunks // (32 * WARPS)):
            for element in T.vectorized(8):
                row: T.let = (part * 32 * WARPS + thread) // chunks
                column: T.let = (part * 32 * WARPS + thread) % chunks * 8 + element
                tile[row, column] = T.if_then_else(
                    first + row < source.shape[1], source[head, first + row, column], T.Cast(dtype, 0)
                )

    @T.macro
    def multiply(sums, column, left, right):
        """Adds a 16 by 16 product to two neighbouring tiles of 16 by 8."""
        for half in T.unroll(2):
            sums[column * 2 + half, 0:4] = T.warp_mma(
                left, right[T.ramp(half * 4, 1, 4)], sums[column * 2 + half, 0:4], False
            )

    @T.prim_func
    def fused_attention(q: T.handle, k: T.handle, v: T.handle, out: T.handle):
        T.func_attr({"tirx.noalias": True})
        Q = T.match_buffer(q, (heads, length, width), dtype)
        K = T.match_buffer(k, (heads, length, width), dtype)
        V = T.match_buffer(v, (heads, length, width), dtype)
        Out = T.match_buffer(out, (heads, length, width), dtype)
        head = T.launch_thread("blockIdx.y", heads)
        block = T.launch_thread("blockIdx.x", T.ceildiv(length, TILE))
        warp = T.launch_thread("threadIdx.y", WARPS)
        lane = T.launch_thread("threadIdx.x", 32)

        # Of each tile of 16 by 8, a thread holds two neighbouring columns in the rows lane // 4 and lane // 4 + 8.
        queries = T.alloc_buffer((width // 16, 8), dtype, scope="local")
        result = T.alloc_buffer((width // 8, 4), "float32", scope="local")
        largest = T.alloc_buffer((2,), "float32", scope="local")
        total = T.alloc_buffer((2,), "float32", scope="local")

        Q_tile = T.alloc_buffer((TILE, width), dtype, scope="shared.dyn")
        fetch(Q_tile, Q, head, block * TILE, warp * 32 + lane)
        for d in T.unroll(width // 16):
            queries[d, 0:8] = T.warp_load_matrix(
                Q_tile[warp * 16 + lane % 16, T.ramp(d * 16 + lane // 16 * 8, 1, 8)], 4, False
            )
        for d in T.unroll(width // 8):
            result[d, 0:4] = T.broadcast(T.float32(0), 4)
        for row in T.unroll(2):
            largest[row] = -math.inf
            total[row] = 0.0

        for step in T.serial(block + 1 if causal else T.ceildiv(length, TILE), annotations=PIPELINE):
            K_tile = T.alloc_buffer((TILE, width), dtype, scope="shared.dyn")
            V_tile = T.alloc_buffer((TILE, width), dtype, scope="shared.dyn")
            fetch(K_tile, K, head, step * TILE, warp * 32 + lane)
            fetch(V_tile, V, head, step * TILE, warp * 32 + lane)
            with T.sblock("attend"):
                scores = T.alloc_buffer((TILE // 8, 4), "float32", scope="local")
                weights = T.alloc_buffer((TILE // 16, 8), dtype, scope="local")
                operand = T.alloc_buffer((8,), dtype, scope="local")
                for j in T.unroll(TILE // 8):
                    scores[j, 0:4] = T.broadcast(T.float32(0), 4)
                for d in T.unroll(width // 16):
                    for j in T.unroll(TILE // 16):
                        key: T.let = j * 16 + lane // 16 * 8 + lane % 8
                        operand[0:8] = T.warp_load_matrix(
                            K_tile[key, T.ramp(d * 16 + lane % 16 // 8 * 8, 1, 8)], 4, False
                        )
                        multiply(scores, j, queries[d, 0:8], operand)

                # Only the last step has keys that do not count.
                if step == (block if causal else length // TILE):
                    for j in T.unroll(TILE // 8):
                        for e in T.unroll(4):
                            query: T.let = block * TILE + warp * 16 + e // 2 * 8 + lane // 4
                            if step * TILE + j * 8 + lane % 4 * 2 + e % 2 > (query if causal else length - 1):
                                scores[j, e] = -math.inf

                for row in T.unroll(2):
                    before: T.let = largest[row]
                    for j in T.unroll(TILE // 8):
                        largest[row] = T.max(largest[row], T.max(scores[j, row * 2], scores[j, row * 2 + 1]))
                    for distance in T.unroll(1, 3):
                        other: T.let = T.tvm_warp_shuffle_xor(T.uint32(0xFFFFFFFF), largest[row], distance, 32, 32)
                        largest[row] = T.max(largest[row], other)
                    shrink: T.let = T.exp2((before - largest[row]) * scale)
                    total[row] *= shrink
                    for d in T.unroll(width // 8):
                        for e in T.unroll(2):
                            result[d, row * 2 + e] *= shrink
                    # Two tiles of sums lie in the registers just as one left operand does.
                    for j in T.unroll(TILE // 8):
                        for e in T.unroll(2):
                            weight: T.let = T.exp2(scores[j, row * 2 + e] * scale - largest[row] * scale)
                            total[row] += weight
                            weights[j // 2, j % 2 * 4 + row * 2 + e] = T.Cast(dtype, weight)

                for j in T.unroll(TILE // 16):
                    for d in T.unroll(width // 16):
                        operand[0:8] = T.warp_load_matrix(
                            V_tile[j * 16 + lane % 16, T.ramp(d * 16 + lane // 16 * 8, 1, 8)], 4, True
                        )
                        multiply(result, d, weights[j, 0:8], operand)

        # The result passes through shared memory, so that each thread stores 16 bytes at a time.
        Out_tile = T.alloc_buffer((TILE, width), dtype, scope="shared.dyn")
        for row in T.unroll(2):
            for distance in T.unroll(1, 3):
                total[row] += T.tvm_warp_shuffle_xor(T.uint32(0xFFFFFFFF), total[row], distance, 32, 32)
            inverse: T.let = 1.0 / total[row]
            for d in T.unroll(width // 8):
                for e in T.vectorized(2):
                    value: T.let = T.Cast(dtype, result[d, row * 2 + e] * inverse)
                    Out_tile[warp * 16 + row * 8 + lane // 4, d * 8 + lane % 4 * 2 + e] = value
        for part in T.unroll(chunks // 2):
            line: T.let = warp * 16 + (part * 32 + lane) // chunks
            column: T.let = (part * 32 + lane) % chunks * 8
            if block * TILE + line < length:
                Out[head, block * TILE + line, T.ramp(column, 1, 8)] = Out_tile[line, T.ramp(column, 1, 8)]

    return fused_attention


def reference(q, k, v, causal=False):
    q, k, v = (x.astype("float64") for x in (q, k, v))
    scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--causal", action="store_true", help="a query sees only the keys up to its own place")
    parser.add_argument("--source", action="store_true", help="print the CUDA")
    options = parser.parse_args()

    module = stratir.build(attention(64, options.causal), "cuda", device="sim")
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 150, 64)).astype("float16")
    out = np.zeros_like(q)
    module(q, k, v, out)
    wanted = reference(q, k, v, options.causal)
    np.testing.assert_allclose(out, wanted, atol=2e-3)
    print(module.kernels[0].source if options.source else stratir.explain(module, q, k, v, out))
    print(f"The largest difference from NumPy is {np.abs(out - wanted).max():.1e}.")


if __name__ == "__main__":
    main()
