"""Times OpenCL kernels beside the source that TVM emits for the same programs, on one device.

TVM's wheel has no OpenCL runtime, so its side launches the kernels through pyopencl, which the peer's Python needs.
"""

import argparse
import tempfile
from pathlib import Path

import harness
import numpy as np


def evaluate(expression, sizes):
    """The value of one of TVM's integer expressions over named sizes."""

    class Language:
        int32 = int64 = int
        min, max = min, max

        @staticmethod
        def Cast(_dtype, value):
            return value

    return eval(str(expression), {"T": Language}, sizes)


class TvmSide:
    """Replays the launches of TVM's host function."""

    def __init__(self):
        import pyopencl
        import tvm

        self._cl, self._tvm = pyopencl, tvm
        self._context = pyopencl.create_some_context(interactive=False)
        self._queue = pyopencl.CommandQueue(self._context)

    def _compile(self, program):
        hosts = []

        @self._tvm.instrument.pass_instrument
        class HostCatcher:
            def run_after_pass(self, module, info):
                if info.name.endswith("SplitHostDevice"):
                    hosts.append(module["main"])

        with self._tvm.transform.PassContext(instruments=[HostCatcher()]):
            module = self._tvm.tirx.build(program, target={"kind": "opencl", "max_shared_memory_per_block": 32768})
        return hosts[0], self._cl.Program(self._context, module.imports[0].inspect_source()).build(["-w"])

    def _buffer(self, array):
        flags = self._cl.mem_flags
        return self._cl.Buffer(self._context, flags.READ_WRITE | flags.COPY_HOST_PTR, hostbuf=array)

    def load(self, program, values):
        host, compiled = self._compile(program)
        named = self._named = {}  # A kernel does not keep its buffers alive.
        for parameter, value in zip(host.params, values, strict=True):
            named[parameter.name] = self._buffer(value) if isinstance(value, np.ndarray) else value
            for extent, size in zip(getattr(parameter, "shape", ()), np.shape(value), strict=True):
                named.setdefault(str(extent), size)
        self._results = [(value, named[p.name]) for p, value in zip(host.params, values, strict=True) if np.ndim(value)]
        self._launches = []
        for statement in getattr(host.body, "seq", [host.body]):
            self._replay(statement, compiled, named)

    def _replay(self, statement, compiled, named):
        kind = type(statement).__name__
        if kind == "Bind":
            named[statement.var.name] = evaluate(statement.value, named)
        elif kind == "AllocBuffer":
            shape = [evaluate(extent, named) for extent in statement.buffer.shape]
            named[statement.buffer.name] = self._buffer(np.zeros(shape, str(statement.buffer.dtype)))
        elif kind == "DeclBuffer":
            named[f"view {hash(statement.buffer)}"] = named[statement.data.args[0].name]
        else:
            name, *arguments = statement.value.args
            axes = [str(axis) for axis in statement.value.attrs.launch_params]
            extents = dict(zip(axes, (evaluate(extent, named) for extent in arguments[-len(axes) :]), strict=True))
            kernel = self._cl.Kernel(compiled, name.value)
            kernel.set_args(*(self._argument(argument, named) for argument in arguments[: -len(axes)]))
            block = [extents.get(f"threadIdx.{axis}", 1) for axis in "xyz"]
            grid = [extents.get(f"blockIdx.{axis}", 1) for axis in "xyz"]
            self._launches.append((kernel, [a * b for a, b in zip(grid, block, strict=True)], block))

    @staticmethod
    def _argument(argument, named):
        if not str(argument).endswith(".data"):
            return np.dtype(str(argument.ty.dtype)).type(evaluate(argument, named))
        buffer = argument.args[0]
        return named.get(f"view {hash(buffer)}") or named[buffer.name]

    def call(self):
        for launch in self._launches:
            self._cl.enqueue_nd_range_kernel(self._queue, *launch)

    def wait(self):
        self._queue.finish()

    def results(self):
        for array, buffer in self._results:
            self._cl.enqueue_copy(self._queue, array, buffer)
        return [array for array, _ in self._results]


class StratirSide:
    def __init__(self):
        import stratir

        self._stratir, self._device = stratir, stratir.device("opencl")

    def load(self, program, values):
        self._function = self._stratir.build(program, "opencl")["main"]
        self._arguments = [self._stratir.tensor(value, self._device) if np.ndim(value) else value for value in values]

    def call(self):
        self._function(*self._arguments)

    def wait(self):
        self._device.synchronize()

    def results(self):
        return [value.numpy() for value in self._arguments if isinstance(value, self._stratir.Tensor)]


class Server:
    def __init__(self, is_peer):
        self._side = TvmSide() if is_peer else StratirSide()

    def prepare(self, path, results_path):
        case = harness.load_case(path)
        self._side.load(case.program(), case.arguments(np.random.default_rng(0)))
        self._side.call()
        np.savez(results_path, *self._side.results())

    def measure(self):
        # A call of Stratir's returns when its results are there, so TVM's side waits after each call too.
        return harness.seconds_per_call(lambda: (self._side.call(), self._side.wait()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_peer_option(parser)
    parser.add_argument("cases", nargs="+", help="cases, as files or folders")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    speedups = []
    harness.print_row("program", "Stratir, us", "TVM, us", "speed-up")
    harness.print_row(*["---"] * 4)
    with (
        tempfile.TemporaryDirectory() as folder,
        harness.Worker(__file__) as ours,
        harness.Worker(__file__, options.peer) as peer,
    ):
        for case in harness.find_cases(options.cases, "opencl"):
            paths = [str(Path(folder, name)) for name in ("ours.npz", "theirs.npz")]
            ours.call("prepare", str(case), paths[0])
            try:
                peer.call("prepare", str(case), paths[1])
            except RuntimeError as error:
                harness.print_row(case.stem, "", "fails", str(error).splitlines()[0][:80])
                continue
            harness.assert_same_results(*paths, case.stem)
            times = harness.interleaved_minimum(
                [lambda: ours.call("measure"), lambda: peer.call("measure")], options.rounds
            )
            speedups.append(times[1] / times[0])
            harness.print_row(case.stem, *(f"{seconds * 1e6:.1f}" for seconds in times), f"{speedups[-1]:.2f}")
    print(f"\nKernel speed against TVM's source, geometric mean: {harness.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
