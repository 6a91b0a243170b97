"""Shared bytes and barriers of CUDA kernels beside TVM's, and the time that planning 200 buffers takes.

python bench/shared_memory.py [--peer PYTHON FOLDER...]
"""

import argparse
from pathlib import Path

import harness
import numpy as np

TARGET = {"kind": "cuda", "arch": "sm_80"}
BUFFERS = 200


class Server:
    def __init__(self, is_peer):
        self.is_peer = is_peer

    def measure(self, path):
        """The most shared bytes of any kernel, or None if that is known only at launch, and all the barriers."""
        import tvm

        program = harness.load_case(path).program()
        if self.is_peer:
            source, sizes = build_with_tvm(tvm, program)
        else:
            module = tvm.tirx.build(program, target=TARGET)
            source, sizes = module.imports[0].inspect_source(), [kernel.shared_bytes for kernel in module.kernels]
        known = all(isinstance(size, int) for size in sizes)
        return max(sizes) if known else None, source.count("__syncthreads();")


def build_with_tvm(tvm, program):
    """TVM reports no sizes, so they are read from the last IR that holds its kernels' allocations."""
    import tvm_ffi

    sizes = {}

    def bytes_of(buffer):
        extents = [getattr(extent, "value", None) for extent in buffer.shape]
        return None if None in extents else int(np.prod(extents)) * tvm.DataType(str(buffer.dtype)).itemsize

    @tvm.instrument.pass_instrument
    class Sizes:
        def run_after_pass(self, module, info):
            for name, function in module.functions.items():
                if "kernel" not in name.name_hint:
                    continue
                found = []

                def visit(node, found=found):
                    if node.buffer.scope().startswith("shared"):
                        found.append(bytes_of(node.buffer))

                tvm_ffi.structural_walk(function.body, (tvm.tirx.AllocBuffer, visit))
                sizes[name.name_hint] = None if None in found else sum(found)

    with tvm.transform.PassContext(instruments=[Sizes()]):
        module = tvm.tirx.build(program, target=TARGET)
    return module.imports[0].inspect_source(), list(sizes.values())


def compare(peer, folders):
    harness.print_row("case", "bytes", "TVM", "barriers", "TVM")
    harness.print_row(*["---"] * 5)
    with harness.Worker(__file__) as ours, harness.Worker(__file__, peer) as theirs:
        for path in harness.find_cases(folders, "cuda"):
            size, barriers = ours.call("measure", str(path))
            try:
                their_size, their_barriers = theirs.call("measure", str(path))
            except RuntimeError:
                their_size = their_barriers = "fails"
            cells = ["at launch" if cell is None else cell for cell in (size, their_size, barriers, their_barriers)]
            harness.print_row(Path(path).stem, *cells)


def many_buffers(window):
    """Stages of uneven size, each of which reads one or two of the `window` before it."""
    rng = np.random.default_rng(0)
    lines = ['t = T.launch_thread("threadIdx.x", 128)']
    for i in range(BUFFERS):
        rows, shift = rng.integers(1, 9), rng.integers(1, 128)
        sources = {max(i - 1, 0), max(i - rng.integers(1, window + 1), 0)} if i else set()
        value = " + ".join(["X[t]", *(f"s{source}[0, (t + {shift}) % 128]" for source in sorted(sources))])
        lines += [f's{i} = T.alloc_buffer(({rows}, 128), "float32", scope="shared")']
        lines += [f"for j in range({rows}):", f"    s{i}[j, t] = {value}"]
    lines.append(f"X[t] = s{BUFFERS - 1}[0, 127 - t]")
    return "\n    ".join(['@T.prim_func\ndef main(X: T.Buffer((128,), "float32")):', *lines])


def time_planning():
    import stratir
    from stratir import passes
    from stratir.script import from_source

    harness.print_row(f"{BUFFERS} buffers", "milliseconds", "bytes", "lower bound", "barriers")
    harness.print_row(*["---"] * 5)
    for window in (1, 4, 16):
        function = from_source(many_buffers(window))
        seconds = harness.seconds_per_call(
            lambda function=function: passes.insert_barriers(passes.pack_shared_memory(function, TARGET)), 0.5
        )
        kernel = stratir.build(function, TARGET).kernels[0]
        figures = (kernel.shared_bytes, kernel.shared_lower_bound, len(kernel.barriers))
        harness.print_row(f"each is read within {window} stages", f"{seconds * 1e3:.1f}", *figures)


def main():
    harness.serve_if_asked(Server)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="a Python that has apache-tvm installed")
    parser.add_argument("folders", nargs="*", help="cases to compare with the peer")
    options = parser.parse_args()
    if bool(options.peer) != bool(options.folders):
        parser.error("give --peer and folders together")
    if options.peer:
        compare(options.peer, options.folders)
        print()
    time_planning()


if __name__ == "__main__":
    main()
