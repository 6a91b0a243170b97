"""Each case in scripts/ names a program of programs.txt, applies some primitives, and then has one of three endings.

A script is what TVM 0.27 gives for the same calls, without the regions that parsing infers.
"refused:" gives the reason. "same results" marks a case in which TVM fails, or gives another form.
Every result is also run in the simulator.
"""

import functools
import json
import re
from pathlib import Path

import pytest

import stratir
from stratir import _core
from stratir.script import T, from_source
from stratir.testing import assert_same_program

SCRIPTS = Path(__file__).parent / "scripts"
PROGRAMS = {text[4 : text.index("(")]: text for text in (SCRIPTS / "programs.txt").read_text().split("\n\n")}
CASES = [
    pytest.param(*found[1:], id=found[0])
    for path in sorted(SCRIPTS.glob("*.txt"))
    for found in re.findall(r"## (\w+): (\w+)\n(.*?)\n--\n(.*?)\n(?=\n##|\Z)", path.read_text(), re.DOTALL)
]


@functools.cache
def parse(text):
    return from_source("@T.prim_func\n" + re.sub(r"def \w+", "def main", text), {"T": T})


def shapes(function):
    return [str(buffer.shape) for buffer in function.buffer_map.values()]


@pytest.mark.parametrize(("program", "steps", "ending"), CASES)
def test_case(program, steps, ending):
    before = parse(PROGRAMS[program])
    sch = stratir.Schedule(before)
    if ending.startswith("refused: "):
        with pytest.raises(stratir.ScheduleError, match=re.escape(ending[9:])):
            exec(steps, {"sch": sch})
        return
    exec(steps, {"sch": sch})
    after = sch.mod["main"]
    if ending != "same results":
        assert_same_program(after, parse(ending))
    # A new layout of a parameter changes the call, and without a predicate the caller promises a multiple.
    if shapes(after) == shapes(before) and "disable_predication" not in steps:
        _core.verify_stages(stratir.IRModule({"main": before}), "main", None, None, [("the schedule", after)])

    from_json, from_python = stratir.Schedule(before), stratir.Schedule(before)
    stratir.Trace.apply_json_to_schedule(json.loads(json.dumps(sch.trace.as_json())), from_json)
    exec("\n".join(sch.trace.as_python()), {"sch": from_python, "T": T})
    for replayed in (from_json, from_python):
        assert_same_program(replayed.mod["main"], after)
        assert replayed.trace.as_python() == sch.trace.as_python()
