"""The command line and its help."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from importlib import import_module
from textwrap import dedent, indent
from typing import Any, NoReturn

import stratir
from stratir._cli.output import UsageError, print_result

ABOUT = """\
Compile, run and check tensor programs.

FILE is a Python file with TVMScript, tensor expressions or a schedule, written
for Stratir or for TVM. It is run as an import would run it. FUNCTION names a
program in it, or a Python function without arguments that returns one."""

ENDING = """\
examples:
  stratir build matmul.py --target cuda --autoschedule
  stratir run ops.py:softmax X=x.npy -o y.npy
  stratir check kernels.py --target cuda
  stratir explain blur.py --target cuda --html report.html

exit codes:
  0  success
  1  the program is refused or fails, or `check` finds a fault
  2  the command line is wrong, or a file cannot be read or written"""

VALUES = "NAME=FILE.npy, NAME=NUMBER for a scalar or a symbolic size, FILE.npz by its names, or FILE.npy by position"


class _Parser(argparse.ArgumentParser):
    """Its errors and its help go the way of all others, so that `--json` and a closed pipe work for them too."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n  help: see `{self.prog} --help`")

    def print_help(self, file: object = None) -> None:
        print_result(self.format_help())


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above zero")
    return int(text)


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number above zero")


def _action(module: str, name: str) -> Callable[..., Any]:
    """Only the chosen command is imported, and NumPy with it."""
    return lambda *arguments: getattr(import_module(f"stratir._cli.{module}"), name)(*arguments)


class _Commands:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")
        self.parsers: dict[str, argparse.ArgumentParser] = {}

    def add(self, module: str, name: str, about: str, examples: str) -> argparse.ArgumentParser:
        parser = self.parsers[name] = self._choices.add_parser(
            name,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            epilog="examples:\n" + indent(dedent(examples).strip(), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.set_defaults(action=_action(module, name))
        parser.add_argument("--json", action="store_true", help="print one JSON object, for an error too")
        parser.add_argument("--color", choices=["auto", "always", "never"], default="auto", help="auto: on a terminal")
        return parser


def _takes_program(parser: argparse.ArgumentParser, values: bool = True, schedules: bool = True) -> None:
    parser.add_argument("program", metavar="FILE[:FUNCTION]")
    if values:
        parser.add_argument("values", nargs="*", metavar="VALUE", default=[], help=VALUES)
    parser.add_argument(
        "-t", "--target", help="cpu (the default), cuda, vulkan, webgpu or opencl, with options: 'cuda -arch=sm_90'"
    )
    if schedules:
        parser.add_argument("-a", "--autoschedule", action="store_true", help="schedule the program for the target")
        parser.add_argument("--records", metavar="FILE", help="autoschedule with what `stratir tune` stored there")


def _add_commands(commands: _Commands) -> None:
    examples = """
        stratir build matmul.py -t cuda -a              print the CUDA source
        stratir build ops.py:softmax -o softmax.stratir save a module
        stratir build ops.py -t webgpu -o ops.mjs       save an ES module
        stratir build blur.py -t cuda --after simplify  print the IR after a pass"""
    build = commands.add("compiling", "build", "compile a program, and print its code or save it", examples)
    _takes_program(build, values=False)
    build.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="code for .c, .cu, .cl, .wgsl and .spv, an ES module for .mjs, else a module",
    )
    build.add_argument("--verify", action="store_true", help="run the program in the simulator after every pass")
    build.add_argument("--after", metavar="PASS", help="stop after this pass, and give the IR")

    examples = """
        stratir run matmul.py A=a.npy B=b.npy -o c.npy
        stratir run softmax.stratir inputs.npz -o results.npz
        stratir run blur.py -t cuda --device sim --random"""
    run = commands.add("calling", "run", "call a program or a saved module on arrays from files", examples)
    _takes_program(run)
    run.add_argument(
        "-o", "--output", action="append", default=[], metavar="[NAME=]FILE", help=".npy or .npz; else they are printed"
    )
    run.add_argument("--random", action="store_true", help="make up the arrays that are not given")
    run.add_argument("--device", help="such as vulkan:1, or sim for the simulator")

    examples = """
        stratir check kernels.py -t cuda              every program of the file
        stratir check kernels.py:scan X=x.npy --json"""
    check = commands.add(
        "compiling", "check", "look for races, bad indices and other faults in the simulator", examples
    )
    _takes_program(check)
    check.add_argument("--step-budget", type=_count, metavar="N", help="how often one while loop may go round")

    examples = """
        stratir explain blur.py -t cuda
        stratir explain matmul.py -t cuda -a n=512 --html report.html"""
    explain = commands.add("compiling", "explain", "show shared memory, barriers, occupancy and coalescing", examples)
    _takes_program(explain)
    explain.add_argument("--html", metavar="FILE", help="write one page, which also has the IR after each pass")

    examples = """
        stratir bench matmul.py -a n=1024
        stratir bench softmax.stratir X=x.npy --json"""
    bench = commands.add("calling", "bench", "time a program or a saved module on a device", examples)
    _takes_program(bench)
    bench.add_argument("--seconds", type=_positive, default=1.0, help="how long to measure (default: 1)")
    bench.add_argument("--device", help="such as vulkan:1")

    examples = """
        stratir tune matmul.py n=1024 --seconds 60 --records tuned.jsonl
        stratir build matmul.py --records tuned.jsonl -o matmul.stratir"""
    tune = commands.add("tuning", "tune", "search for a faster schedule", examples)
    _takes_program(tune, schedules=False)
    tune.add_argument("--seconds", type=_positive, default=30.0, help="how long to search (default: 30)")
    tune.add_argument("--records", metavar="FILE", help="add the results to this file, and resume from it")
    tune.add_argument("-o", "--output", metavar="FILE", help="save the best module")

    commands.add("calling", "devices", "list this machine's devices", "stratir devices --json")


def parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser("stratir", description=ABOUT, epilog=ENDING, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"stratir {stratir.__version__}")
    commands = _Commands(parser)
    _add_commands(commands)
    if words[:1] == ["--json"]:
        words = [*words[1:2], words[0], *words[2:]]
    if words and words[0] in commands.parsers:
        # Values may stand before and after options, which a parser with subcommands cannot take.
        return commands.parsers[words[0]].parse_intermixed_args(words[1:])
    return parser.parse_args(words or ["--help"])
