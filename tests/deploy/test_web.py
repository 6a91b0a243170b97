"""The ES module of a WebGPU export, in Chromium."""

import base64
import itertools
import textwrap

import numpy as np
import pytest

import stratir
from browser import page_result
from gpu_programs import CASES, holds
from host_expressions import OPERANDS, scripts_for
from saved_modules import sample_program
from stratir.script import from_source

# Chromium's software adapter has no float16.
PORTABLE = {"kind": "webgpu", "supports_float16": False}
START = """
const open = (text) => import(URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
const failure = (promise) => promise.then(() => "no error", (error) => `${error.name}: ${error.message}`);
"""
NOTHING_BUT_TEXT = "</script><!-- `${alert(1)}` \\u0041 \u2028 é \" '"
EDGES = f"""
@I.ir_module
class Edges:
    @T.prim_func
    def reverse(a: T.handle, threads: T.int32):
        n = T.int32()
        A = T.match_buffer(a, (n,), "int32")
        for t in T.thread_binding(1, thread="threadIdx.x"):
            A[0] = 7
        for t in T.thread_binding(threads, thread="threadIdx.x"):
            row = T.alloc_buffer((n,), "int32", scope="shared.dyn")
            for step in range(T.ceildiv(n, threads)):
                if step * threads + t < n:
                    row[step * threads + t] = A[step * threads + t]
            for step in range(T.ceildiv(n, threads)):
                if step * threads + t < n:
                    A[step * threads + t] = row[n - 1 - step * threads - t]

    @T.prim_func
    def number(a: T.handle):
        rows, columns, stride = T.int32(), T.int32(), T.int32()
        A = T.match_buffer(a, (rows, columns), "int32", strides=(stride, 1))
        for z in T.thread_binding(rows, thread="blockIdx.z"):
            for x in T.thread_binding(columns, thread="blockIdx.x"):
                A[z, x] = z * columns + x

    @T.prim_func
    def __proto__(A: T.Buffer((3,), "int8")):
        for t in T.thread_binding(3, thread="threadIdx.x"):
            assert A[t] > 0, {NOTHING_BUT_TEXT!r}
        for t in T.thread_binding(3, thread="threadIdx.x"):
            A[t] = A[t] - 1

    @T.prim_func
    def halvings(n: T.int32) -> T.int32:
        width = n
        count = 0
        while width > 1:
            width = width // 2
            count = count + 1
        return count
"""


def exported(program, folder):
    stratir.build(program, PORTABLE).save(folder / "module.mjs")
    return (folder / "module.mjs").read_text()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    script = """
    const { load, shaders } = await open(given.sample);
    const sample = await load(), { device } = sample;
    const edges = await (await open(given.edges)).load(device);
    const out = { names: sample.names, shaders };
    const x = Float32Array.of(0, 1, 2, 3, 4), ones = () => new Float32Array(6).fill(1);
    const after = async (module, name, array, ...rest) => (await module.call(name, ...rest), [...array]);
    let y = ones(), a;
    out.flat = await after(sample, "main", y, x, y, 4, 3);
    y = new Float32Array(8).fill(1);
    out.part = await after(sample, "main", y, { data: x, shape: [5] }, y.subarray(1, 7), 4, 3n);
    out.empty = await after(sample, "main", (y = Float32Array.of(9)), new Float32Array(), y, 4, 3);

    const held = device.createBuffer({ size: 64, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST });
    device.queue.writeBuffer(held, 0, x);
    const queued = [sample.call("mirror", held), sample.call("mirror", held)];
    out.on_device = await after(sample, "main", (y = ones()), { data: held, shape: [5] }, y, 4, 3);
    await Promise.all(queued);

    out.sized = await after(edges, "reverse", (a = Int32Array.of(0, 1, 2, 3, 4)), a, 3);
    a = new Int32Array(5).fill(9);
    out.strided = await after(edges, "number", a, { data: a, shape: [2, 2], strides: [3, 1] });
    await edges.call("number", { data: (a = new Int32Array(2 * 65537)), shape: [2, 65537] });
    out.folded = a.every((value, index) => value === index);
    out.passes = await after(edges, "__proto__", (a = Int8Array.of(1, 2, 3)), a);
    out.assertion = await failure(edges.call("__proto__", a));
    out.returned = await edges.call("halvings", 1000);
    out.limit = [await failure(edges.call("reverse", (a = new Int32Array(4)), 5000)), [...a]];
    out.refusals = await Promise.all([
      sample.call("main", x),
      sample.call("main", x, new Float32Array(5), 4, 3),
      sample.call("main", x, { data: ones(), shape: [2, 3] }, 4, 3),
      sample.call("main", { data: x, shape: [6] }, new Float32Array(7), 4, 3),
      sample.call("main", new Float64Array(5), ones(), 4, 3),
      sample.call("main", [1, 2], ones(), 4, 3),
      sample.call("main", x, ones(), 4, 0.5),
      sample.call("main", x, ones(), 4, 2 ** 31),
      sample.call("main", x, ones(), 4, -1),
      sample.call("main", y.subarray(1), y, 4, 3),
      sample.call("toString"),
      edges.call("number", new Int32Array(6)),
    ].map(failure));
    return out;
    """
    modules = {"sample": exported(sample_program(), folder), "edges": exported(from_source(EDGES), folder)}
    assert "</script" not in modules["edges"] and "<!--" not in modules["edges"]
    return page_result(START + script, modules)


def test_the_whole_plan_runs_on_typed_arrays_and_gpu_buffers(results):
    expected = [1, 17, 13, 9, 5, 1]
    assert results["flat"] == results["on_device"] == expected
    assert (results["part"], results["empty"]) == ([1, *expected, 1], [9])
    assert (results["sized"], results["strided"], results["folded"]) == ([4, 3, 2, 1, 7], [0, 1, 9, 2, 3], True)
    assert (results["passes"], results["returned"]) == ([0, 1, 2], 9)


def test_it_gives_the_wgsl(results):
    assert results["names"] == ["main", "mirror"]
    kernels = stratir.build(sample_program(), PORTABLE).kernels
    assert results["shaders"] == {kernel.name: kernel.source for kernel in kernels}


def test_messages_show_the_line_and_stay_text(results):
    assert results["assertion"].startswith(f"StratirError: assertion failed: {NOTHING_BUT_TEXT}\n")
    assert "assert A[t] > 0" in results["assertion"]
    assert "needs 5000 threads a block" in results["limit"][0] and results["limit"][1] == [0, 0, 0, 0]
    causes = [
        "takes 4 arguments (X, Y, gain, rounds), and was given 1",
        "'Y' of 'main' has shape (n + 1,), and was given 5 elements, but n + 1 is 6",
        "another number of dimensions",
        "shape (6,) for data of 5 elements",
        "has dtype float32, and was given a Float64Array",
        "needs an array",
        "is a scalar of dtype int32, and was given 0.5",
        "cannot hold 2147483648",
        "rounds must not be negative",
        "is written and overlaps 'X'",
        "no function 'toString'",
        "a shape that its length does not tell",
    ]
    for cause, message in zip(causes, results["refusals"], strict=True):
        assert message.startswith("StratirError") and cause in message
    assert 'Y = T.match_buffer(y, (n + 1,), "float32")' in results["refusals"][1]


def test_every_kernel_gives_the_right_numbers(tmp_path):
    def encoded(argument):
        if not isinstance(argument, np.ndarray):
            return np.asarray(argument).item()
        name = {"bool": "uint8", "float16": "uint16", "bfloat16": "uint16"}.get(
            argument.dtype.name, argument.dtype.name
        )
        return {
            "type": f"{name.title()}Array",
            "bytes": base64.b64encode(argument.tobytes()).decode(),
            "shape": argument.shape,
        }

    calls = {}
    for name, make in list(CASES.items())[::2]:
        function, arguments, _ = make()
        calls[name] = [exported(function, tmp_path), [encoded(argument) for argument in arguments]]
    script = """
    const out = {};
    let device;
    for (const [name, [text, encoded]] of Object.entries(given)) {
      const module = await (await open(text)).load(device);
      const bytes = ({ bytes }) => Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0));
      const array = (one) => ({ data: new self[one.type](bytes(one).buffer), shape: one.shape });
      const values = encoded.map((one) => (one.type ? array(one) : one));
      await module.call(module.names[0], ...values);
      out[name] = values.map((one) => one.data && [...new Uint8Array(one.data.buffer)]);
      device = module.device;
    }
    return out;
    """
    for name, contents in page_result(START + script, calls).items():

        def fill(function, *arguments, contents=contents):
            for argument, content in zip(arguments, contents, strict=True):
                if content:
                    argument[...] = np.frombuffer(bytes(content), argument.dtype).reshape(argument.shape)

        holds(name, fill)


def test_the_host_computes_as_the_native_runtime_does(tmp_path):
    def spelled(number):
        return repr(number).replace("inf", "Infinity").replace("nan", "NaN")

    modules, expected = {}, {}
    for dtype, operands in OPERANDS.items():
        program = from_source("@I.ir_module\nclass Host:\n" + textwrap.indent("".join(scripts_for(dtype)), "    "))
        native, pairs = stratir.build(program, PORTABLE), list(itertools.product(operands, repeat=2))
        modules[dtype] = [exported(program, tmp_path), [[spelled(a), spelled(b)] for a, b in pairs]]
        expected[dtype] = [repr(native[name](a, b)) for name in native.names for a, b in pairs]
    script = """
    const out = {};
    for (const [dtype, [text, pairs]] of Object.entries(given)) {
      const module = await (await open(text)).load();
      const read = dtype === "float32" ? Number : BigInt;
      const calls = module.names.flatMap((name) => pairs.map((pair) => module.call(name, ...pair.map(read))));
      out[dtype] = (await Promise.all(calls)).map((value) => (Object.is(value, -0) ? "-0" : String(value)));
    }
    return out;
    """
    for dtype, texts in page_result(START + script, modules).items():
        assert [repr((float if dtype == "float32" else int)(text)) for text in texts] == expected[dtype]


def test_only_webgpu_has_these_files(tmp_path):
    with pytest.raises(stratir.Error, match="a file for WebGPU, and the module is built for vulkan"):
        stratir.build(sample_program(), "vulkan").save(tmp_path / "module.mjs")
    with pytest.raises(stratir.Error, match="holds one kernel, and the module has 3"):
        stratir.build(sample_program(), "webgpu").save(tmp_path / "module.wgsl")
    module = stratir.build(sample_program()["mirror"], "webgpu")
    module.save(tmp_path / "module.wgsl")
    assert (tmp_path / "module.wgsl").read_text() == module.kernels[0].source
