"""Older spellings give the program that the present one gives, and what Stratir cannot run is kept."""

import pytest

from scripts import assert_round_trips, assert_same, function_text, parse_body
from stratir.script import from_source

OLD_AND_NEW = [
    ("B = T.alloc_buffer([4])\nB[0] = 1", "B = T.sblock_alloc_buffer(4)\nB[0] = 1"),
    ('B = T.allocate([4], "int8", "local")\nB[0] = 1', 'B = T.alloc_local((4,), "int8")\nB[0] = 1'),
    (
        'p = T.allocate([4], "int8", "shared")\nB = T.Buffer((2, 2), "int8", data=p)\nB[0, 1] = 1',
        'B = T.alloc_shared((2, 2), "int8")\nB[0, 1] = 1',
    ),
    (
        'with T.allocate([4], "int32", "global") as p:\n    B = T.buffer_decl([16], "int8", data=p)\n    B[0] = 1',
        'P = T.decl_buffer(4, "int32")\nB = T.decl_buffer(16, "int8", data=P.data)\nB[0] = 1',
    ),
    ("x = n + 1\nA[x] = 0", "x: T.let = n + 1\nA[x] = 0"),
    ('x = T.var("int32")\nwith T.let(x, n):\n    A[x] = 0', "x = T.bind(n)\nA[x] = 0"),
    ("with T.LetStmt(n) as x:\n    A[x] = 0", "x: T.let[T.int32] = n\nA[x] = 0"),
    ("x = T.int32()\nA[T.Let(x * x, where={x: n})] = 0", "A[n * n] = 0"),
    (
        'p = T.handle("float32")\nB = T.Buffer(4, data=p)\nwith T.LetStmt(A.data, var=p):\n    B[0] = 1',
        "p: T.Ptr[T.float32] = A.data\nB = T.decl_buffer(4, data=p)\nB[0] = 1",
    ),
    (
        't = T.env_thread("threadIdx.x")\nwith T.launch_thread(t, 4):\n    A[t] = 0\nT.launch_thread(t, 8)\nA[t] = 1',
        'for a in T.thread_binding(4, "threadIdx.x"):\n    A[a] = 0\nb = T.launch_thread("threadIdx.x", 8)\nA[b] = 1',
    ),
    (
        't = T.int32()\nT.attr(T.iter_var(t, None, "ThreadIndex", "blockIdx.y"), "thread_extent", 4)\nA[t] = 0',
        'for t in T.thread_binding(0, 4, thread="blockIdx.y"):\n    A[t] = 0',
    ),
    ('T.evaluate(T.tvm_storage_sync("shared", dtype="int32"))', 'T.tvm_storage_sync("shared")'),
    ('T.evaluate(T.call_intrin("int32", "tir.tvm_storage_sync", "warp"))', 'T.tvm_storage_sync("warp")'),
    ('A[0] = T.call_intrin("float32", "tir.exp", T.cast(n, "float32"))', 'A[0] = T.exp(n.astype("float32"))'),
    ('T.func_attr({"tir.noalias": T.bool(True)})', 'T.func_attr({"tirx.noalias": True})\npass'),
    ("A[T.ramp(0, 1, 4)] = A[4:8]", "A.vstore([0], A[T.Ramp(4, 1, 4)])"),
    ("T.evaluate(T.ret(n))", "return n"),
    ('T.evaluate(T.Cast("handle", 0))', 'T.evaluate(T.reinterpret("handle", T.uint64(0)))'),
    (
        'B = T.allocate_const(data=[[1], [2]], dtype="int8", extents=[2, 1])',
        'B = T.allocate_const([1, 2], "int8", [2])',
    ),
    ('with T.Assert(n > 0, "empty"):\n    A[0] = 1', 'assert n > 0, ("RuntimeError", ["em", "pty"])\nA[0] = 1'),
    ('T.evaluate(A.access_ptr("rw", offset=4))', 'T.tvm_access_ptr(T.type_annotation("float32"), A.data, 4, 12, 3)'),
    ("B = T.Buffer((4, 4), data=A.data)\nB[1, 1] = 0", "B = A.view(-1, 4)\nB[1, 1] = 0"),
    (
        'B = T.Buffer((2,))\nT.realize(B[0:2], "global")\nT.buffer_store(B, 1.0, [0])\nB[1] = 2',
        'B = T.allocate_const([1, 2], "float32", [2])',
    ),
]


@pytest.mark.parametrize(("old", "new"), OLD_AND_NEW)
def test_an_old_body_is_the_new_one(old, new):
    function = parse_body(old, dialect="tir")
    assert_same(function, parse_body(new))
    assert_round_trips(function)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('A: T.Buffer[(4, 2), "int8"]', 'A: T.Buffer((4, 2), "int8")'),
        ('A: T.Buffer[4, "int8"]', "A: T.Buffer(shape=[4], dtype=T.int8)"),
        ("A: T.Buffer[(4, 2)]", 'A: "T.Buffer((4, 2))"'),
        ('A: T.Buffer[(), "bool"]', 'A: T.Buffer((), "bool")'),
        ('p: T.Ptr[T.int32, "shared"]', 'p: T.handle("int32", "shared")'),
    ],
)
def test_an_old_signature_is_the_new_one(old, new):
    assert parse_body("pass", old, "tir").script() == parse_body("pass", new).script()


def test_a_preflattened_parameter_is_passed_in_its_shape():
    old = parse_body("T.preflattened_buffer(A, (2, 8), data=A.data)\nA[9] = 1", "A: T.Buffer[16]", "tir")
    assert_same(old, parse_body("F = T.decl_buffer(16, data=A.data)\nF[9] = 1", "A: T.Buffer((2, 8))"))


@pytest.mark.parametrize(("comment", "line"), [("tir", "x: T.let[T.int32] = 1"), ("tirx", "x[0] = 1")])
def test_printed_text_has_its_dialect_in_a_comment(comment, line):
    assert line in from_source("# " + function_text("x = 1", dialect=comment)).script()


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (
            'T.ptx_mma("int32", "m8n8k128", "row", "col", "int1", "int1", "int32", *[A.data, 0] * 3, 0, "xor")',
            "ptx_mma",
        ),
        ("T.tvm_bmma_sync(A.data, 0, A.data, 0, A.data, 0, A.data, 0)", "tvm_bmma_sync"),
        ('T.ptx_cp_async_bulk("uint8", A.data, 0, A.data, 4, 16, 0)', "ptx_cp_async_bulk"),
        ("T.ptx.wgmma.wait_group(0)", "ptx.wgmma.wait_group"),
        ('A[0] = T.call_packed("f", A, 1.5)', "call_packed"),
        ('p: T.handle("int8") = T.tvm_struct_get(A.data, 0, 1, dtype="handle")', "tvm_struct_get"),
        ('A[0] = T.call_llvm_pure_intrin("float32", T.llvm_lookup_intrinsic_id("llvm.x"), 1)', "call_llvm_pure_intrin"),
        ('assert not T.isnullptr(A.data), "null"', "isnullptr"),
    ],
)
def test_an_intrinsic_of_tvm_alone_is_kept(body, name):
    function = parse_body(body)
    assert f'"tirx.{name}"' in function.script()
    assert_round_trips(function)


def test_attributes_of_any_key_are_kept():
    function = parse_body("""
        T.func_attr({"global_symbol": "other", "target": T.target("cuda", host="llvm"), "mine": [1, "a", {"b": 0.5}]})
        for i in T.serial(4, annotations={"pragma_x": T.int64(3)}):
            with T.sblock("b"), T.attr(A, "tag", "text"):
                T.sblock_attr({"note": None})
                T.attr("default", "device_id", n)
                A[i] = 0
    """)
    for part in ['"mine": [1, "a", {"b": 0.5}]', '"host": "llvm"', '"pragma_x": 3', '"note": None', '"device_id", n']:
        assert part in function.script()
    assert_round_trips(function)


def test_a_reduction_across_threads_round_trips():
    function = parse_body("""
        t = T.launch_thread("threadIdx.x", 16)
        best = T.alloc_local((1,))
        place = T.alloc_local((1,), "int32")
        pick = T.comm_reducer(lambda a, i, b, j: (T.max(a, b), T.Select(a < b, j, i)), [T.min_value("float32"), -1])
        with T.attr(pick, "reduce_scope", T.reinterpret("handle", T.uint64(0))):
            T.tvm_thread_allreduce(T.uint32(2), A[t], t, True, best[0], place.data, t, dtype="handle")
    """)
    assert "best[0], place[0], t)" in function.script()
    assert_round_trips(function)


def test_sibling_blocks_may_match_with_the_same_stride_variable():
    block = "with T.sblock():\n    B = T.match_buffer(A[0:4], (4,), strides=[s], offset_factor=1)\n    B[0] = s\n"
    assert_round_trips(parse_body("s = T.int32()\n" + block * 2))


def test_undefined_names_round_trip_when_the_check_is_off():
    body = "m = T.int64()\nB = T.Buffer((m,), offset_factor=2)\nC = T.Buffer((4,), data=B.data)\nB[m] = C[0] + A[n]"
    assert_round_trips(from_source(function_text(body), check_well_formed=False))
