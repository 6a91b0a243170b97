"""Times CPU kernels beside TVM under the same schedule, after checking that the two agree."""

import argparse
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
from cpu_programs import PROGRAMS


class Server:
    def __init__(self, is_peer):
        import tvm

        self._tvm, self._is_peer = tvm, is_peer
        self._target = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()} if is_peer else "llvm"

    def prepare(self, name, results_path):
        """Builds and calls a program, saves its arrays, and gives the seconds from its text to the end of the call."""
        tvm, rng = self._tvm, np.random.default_rng(0)
        start = time.perf_counter()
        if name in PROGRAMS:
            text, tensors = PROGRAMS[name]
            program = tvm.script.from_source(text)
        else:
            case = harness.load_case(name)
            program = case.program()
        module = tvm.tirx.build(program, target=self._target)
        seconds = time.perf_counter() - start

        if name in PROGRAMS:
            values = [
                (rng.standard_normal(shape) * (30 if "int" in dtype else 1)).astype(dtype) for shape, dtype in tensors
            ]
        else:
            values = case.arguments(rng)
        arrays = [harness.aligned(value) for value in values if isinstance(value, np.ndarray)]
        # Each side gets its own tensors over those arrays, and a function that is already looked up.
        tensors = iter(map(tvm.runtime.from_dlpack, arrays))
        self._arguments = [next(tensors) if isinstance(value, np.ndarray) else value for value in values]
        self._function = module["main"]
        start = time.perf_counter()
        self._function(*self._arguments)
        seconds += time.perf_counter() - start
        np.savez(results_path, *arrays)
        return seconds

    def measure(self):
        function, arguments = self._function, self._arguments
        return harness.seconds_per_call(lambda: function(*arguments))


def compare(name, workers, folder, rounds):
    """Seconds a call and seconds to the first call, for each worker."""
    paths = [str(Path(folder, f"{side}.npz")) for side in range(len(workers))]
    first_calls = [worker.call("prepare", name, path) for worker, path in zip(workers, paths, strict=True)]
    harness.assert_same_results(*paths, name)
    calls = harness.interleaved_minimum([lambda worker=worker: worker.call("measure") for worker in workers], rounds)
    return calls, first_calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_peer_option(parser)
    parser.add_argument("cases", nargs="*", help="more cases, as files or folders")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", action="append", metavar="WORDS", help="only programs whose names hold these")
    options = parser.parse_args()
    names = [*PROGRAMS, *map(str, harness.find_cases(options.cases, "llvm"))]
    names = [name for name in names if any(words in name for words in options.only or [""])]

    times, speedups, build_speedups = {}, [], []
    harness.print_row("program", "Stratir, us", "TVM, us", "speed-up", "build, ms", "TVM's, ms")
    harness.print_row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            "TVM_NUM_THREADS": options.threads,
            "STRATIR_NUM_THREADS": options.threads,
            "STRATIR_CACHE_DIR": folder,
        }
        with (
            harness.Worker(__file__, None, variables) as ours,
            harness.Worker(__file__, options.peer, variables) as peer,
        ):
            for name in names:
                times[name], builds = compare(name, [ours, peer], folder, options.rounds)
                speedups.append(times[name][1] / times[name][0])
                build_speedups.append(builds[1] / builds[0])
                calls = [f"{seconds * 1e6:.2f}" for seconds in times[name]]
                harness.print_row(
                    Path(name).stem, *calls, f"{speedups[-1]:.2f}", *(f"{seconds * 1e3:.0f}" for seconds in builds)
                )

    print(f"\nKernel speed against TVM, geometric mean: {harness.geometric_mean(speedups):.2f}")
    print(f"Script to first call with a cold cache, likewise: {harness.geometric_mean(build_speedups):.2f}")
    if {"tiled matmul 250", "tiled matmul 256"} <= times.keys():
        for side, label in enumerate(["Stratir", "TVM"]):
            share = (250 / 256) ** 3 * times["tiled matmul 256"][side] / times["tiled matmul 250"][side]
            print(f"{label}'s GFLOP/s at size 250, as a share of size 256: {share:.0%}")


if __name__ == "__main__":
    harness.serve_if_asked(Server)
    main()
