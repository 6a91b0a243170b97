"""Fills a folder with random programs for the C++ tests to build: `python tests/fuzz/corpus.py FOLDER`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import stratir
from fuzz.choices import Choices
from fuzz.run import FAMILIES

PROGRAMS_OF_A_FAMILY = 8

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for family, make in FAMILIES.items():
    for seed in range(PROGRAMS_OF_A_FAMILY):
        case = make(Choices(seed))
        try:
            stratir.check(case.reference)
        except stratir.CheckError:
            continue  # It is right for its own sizes alone, and the tests make theirs up.
        for device, function in (("cpu", case.cpu), ("gpu", case.gpu)):
            if function:
                (folder / f"{family}_{seed}.{device}").write_text(function.script())
