"""Saves the module that main.c calls: python save_module.py saxpy.stratir [TARGET]"""

import sys

import stratir
from stratir.script import T


@T.prim_func
def saxpy(a: T.float32, x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    for block in T.thread_binding((n + 63) // 64, thread="blockIdx.x"):
        for thread in T.thread_binding(64, thread="threadIdx.x"):
            i = block * 64 + thread
            if i < n:
                Y[i] = a * X[i] + Y[i]


stratir.build(saxpy, sys.argv[2] if len(sys.argv) > 2 else "cpu").save(sys.argv[1])
