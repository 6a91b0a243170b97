"""A blur that also transposes, in three steps through shared memory. Try: stratir explain examples/blur.py -t cuda"""

from stratir.script import T


@T.prim_func
def blur(X: T.Buffer((1026, 1026), "float32"), Y: T.Buffer((1024, 1024), "float32")):
    by = T.launch_thread("blockIdx.y", 32)
    bx = T.launch_thread("blockIdx.x", 32)
    y = T.launch_thread("threadIdx.y", 32)
    x = T.launch_thread("threadIdx.x", 32)
    tile = T.alloc_buffer((34, 34), "float32", scope="shared")
    rows = T.alloc_buffer((34, 32), "float32", scope="shared")
    done = T.alloc_buffer((32, 32), "float32", scope="shared")
    for i, j in T.grid(2, 2):
        if i * 32 + y < 34 and j * 32 + x < 34:
            tile[i * 32 + y, j * 32 + x] = X[by * 32 + i * 32 + y, bx * 32 + j * 32 + x]
    for i in range(2):
        r = i * 32 + y
        if r < 34:
            rows[r, x] = tile[r, x] + tile[r, x + 1] + tile[r, x + 2]
    done[y, x] = (rows[y, x] + rows[y + 1, x] + rows[y + 2, x]) / 9.0
    Y[bx * 32 + y, by * 32 + x] = done[x, y]
