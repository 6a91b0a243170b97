"""A wrong script gets its cause and its line."""

import pytest

import stratir
from scripts import function_text, parse_body
from stratir.script import from_source

# The fault is on the last line of each body.
WRONG = [
    ("A[0] = (1 +", "never closed"),
    ("A[0] = 'text", "never closed"),
    ("A[0] = 1 1", "invalid syntax"),
    ("A[0] = $", "no meaning"),
    ("if n:\n    pass\n  pass", "indentation"),
    ("raise ValueError", "'raise' cannot be used"),
    ("total = 0\nA[0] = totl", "did you mean 'total'"),
    ("if n > 0:\n    x = 1\nA[0] = x", "ends with the loop, block or branch"),
    ("A[0] = T.sqr(A[1])", r"did you mean T\.sqrt"),
    ('B = T.alloc_buffer((4,), scop="local")', "did you mean 'scope'"),
    ('B = T.alloc_buffer((4,), "flaot32")', "unknown dtype"),
    ("B = T.alloc_buffer((4.5,))", "expected an integer"),
    ('for t in T.thread_binding(4, "thread.x"): pass', "threadIdx.x"),
    ('T.func_attr({"key", "value"})', "type 'set'"),
    ("A[0, 1] = 0", "1 dimension, and is given 2 indices"),
    ("A[0.5] = 0", "must be an integer"),
    ("A[0] = A", "'A' is a buffer"),
    ("A[0:4] = 1.0", "float32x4"),
    ("A[0:n] = A[0:n]", "constant length"),
    ("A[0] = n / 2", "ambiguous"),
    ("A[0] = A[1] // 2", "takes integers"),
    ("A[0] = n ** 2", r"T\.pow"),
    ("A[0] = 1 // 0", "divides by zero"),
    ("A[0] = min(n, 1)", "Python cannot tell"),
    ("A[0] = T.max(1, 2, 3)", "exactly two"),
    ("A[0] = T.Select(n > 0, A[1], 0)", "one type"),
    ("A[0] = T.int8(200)", "200 does not fit in int8"),
    ("A[0] = T.uint32(n) < -1", "negative"),
    ("A[T.atomic_add(A[0], 1).astype('int32')] += 1", "twice"),
    ("n = n + 1", "cannot be assigned again"),
    ("for i in range(4):\n    i += 1", "cannot be assigned again"),
    ("x: T.let = 1\nx = 2", "cannot be assigned again"),
    ("a, b = 1, 2, 3", "2 names are given 3 values"),
    ("for i in [1, 2]: pass", "cannot run over a list"),
    ("for i in range(4, 0, -1): pass", "must be positive"),
    ("break", "not inside a loop"),
    ("if n:\n    return 1\nreturn 0.5", "float32, and an earlier line returns int32"),
    ("for i in range(T.atomic_add(A[0], 1).astype('int32'), 4): pass", "twice"),
    ("T.serial(4)", "for i in"),
    ('T.sblock("b")', "must follow `with`"),
    ("with A: pass", "cannot open"),
    ("T.reads(A[0])", "in a block"),
    ("with T.sblock():\n    T.where(n > 0)\n    T.where(n > 1)", "already"),
    ('with T.sblock():\n    v = T.axis.remap("S", [n])', "variables of loops"),
    (
        "for i in range(4):\n    with T.sblock():\n        v = T.axis.S(4, i)\n        A[i] = 0",
        "outer loop variable 'i'",
    ),
    ('with T.sblock():\n    B = T.match_buffer(A[0:4], (4,), "int8")', "int8.*float32"),
    ("B = T.match_buffer(n, (4,))", "T.handle parameter"),
    ("m = T.int32()\nA[m] = 0", "'m'.*not defined"),
    ("T.tvm_thread_allreduce(1, A[0], True, A[1])", "needs a combiner"),
    ("@T.inline\ndef f():\n    A[0] = 1\n    return 1\nA[1] = f() if n > 0 else 0", "would always run"),
    ("@T.inline\ndef f():\n    A[0] += 1\n    return A[0]\nwhile f() < 5: pass", "only once"),
    ('T.func_attr({"stratir.format": 99})', "upgrade"),
]


@pytest.mark.parametrize(("body", "words"), WRONG)
def test_a_wrong_body(body, words):
    with pytest.raises(stratir.Error, match=words) as raised:
        parse_body(body)
    assert f"<script>:{4 + body.count(chr(10))}:" in str(raised.value)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [("A", "has no type"), ("A: T.Buffer", "cannot be"), ("*A", "fixed list"), ("n: T.int8, n: T.int8", "two param")],
)
def test_a_wrong_signature(parameters, words):
    with pytest.raises(stratir.Error, match=words + r"(?s:.*)<script>:3:"):
        parse_body("pass", parameters)


def test_an_error_in_a_macro_shows_the_call_too():
    with pytest.raises(stratir.Error, match=r"A\[i, i\] = 0(?s:.*)f\(1\)(?s:.*)called from here"):
        parse_body("@T.inline\ndef f(i):\n    A[i, i] = 0\nf(1)")


def test_a_missing_sibling_is_named():
    with pytest.raises(stratir.Error, match="no function 'other'"):
        from_source("@I.ir_module\nclass M:\n    @T.prim_func\n    def main(): M.other()")


PAST_A_LIMIT = {
    "source": lambda: "#" * 2**24,
    "brackets": lambda: "A[0] = " + "(" * 10**5 + "1" + ")" * 10**5,
    "signs": lambda: "A[0] = " + "-" * 10**5 + "n",
    "powers": lambda: "A[0] = " + "1 ** " * 10**5 + "1",
    "attributes": lambda: "A" + ".data" * 10**5,
    "sum": lambda: "A[0] = n" + " + n" * 10**4,
    "branches": lambda: "if n: pass\n" + "elif n: pass\n" * 10**4,
    "loops": lambda: "for i in T.grid(*[2] * 10**4): pass",
    "recursion": lambda: "@T.inline\ndef f():\n    f()\nf()",
    "list": lambda: "x = [0] * 10**12",
    "nested lists": lambda: "x = [0]\n" + "x = [x, x]\n" * 100,
    "text": lambda: "x = 'ab'\n" + "x = x + x\n" * 100,
    "integer": lambda: "A[0] = 10**10**10",
    "range": lambda: "x = [i for i in range(10**12)]",
    "steps": lambda: "x = [0] * 10**5\ny = [0 for a in x for b in x if False]",
    "doubling": lambda: "x = T.meta_var(n)\n" + "x = T.meta_var(x * x)\n" * 60 + "for i in range(x): pass",
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_past_a_limit(kind):
    with pytest.raises(stratir.Error, match=r"the limit|more than \d+"):
        from_source(function_text(PAST_A_LIMIT[kind]()))
