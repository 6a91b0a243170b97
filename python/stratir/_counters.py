"""The simulator's counters alone, for tests and benchmarks."""

from stratir._build import TargetLike, build
from stratir._core import IRModule, PrimFunc
from stratir._errors import Error
from stratir._explain.facts import Kernel, read_kernel


def count(
    program: PrimFunc | IRModule,
    *arguments: object,
    target: TargetLike = "cuda",
    budget: int = 0,
    registers: bool = False,
) -> list[Kernel]:
    """Count all blocks of a call on copies of `arguments`, or on made-up ones. `registers` asks NVRTC too."""
    fields = build(program, target)._explain(None, arguments or None, budget, registers)
    if fields["notes"]:
        raise Error(fields["notes"][0])
    return [read_kernel(kernel) for kernel in fields["kernels"]]
