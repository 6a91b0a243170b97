"""Fills a folder with random programs for the C++ tests to build: `python tests/fuzz/corpus.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import stratir
from fuzz.choices import Choices
from fuzz.run import FAMILIES, GPUS, form_for, has_form

PROGRAMS_OF_A_FAMILY = 4
MOST_ELEMENTS = 2000

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for family, make in FAMILIES.items():
    for seed in range(PROGRAMS_OF_A_FAMILY):
        case = make(Choices(seed))
        if sum(np.size(argument) for argument in case.arguments) > MOST_ELEMENTS:
            continue
        try:
            stratir.check(case.reference)
        except stratir.CheckError:
            continue  # It is right for its own sizes alone, and the tests make theirs up.
        for kind in ("cpu", GPUS[seed % len(GPUS)]):
            if has_form(case, kind):
                (folder / f"{family}_{seed}.{kind}").write_text(form_for(case, kind).script())
