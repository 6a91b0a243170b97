"""Fills a folder with scripts for the parser's fuzzer to start from: `python tests/fuzz/parser_seeds.py FOLDER`."""

import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "script")]

from test_misuse import misuse  # noqa: E402
from test_refusals import WRONG  # noqa: E402
from test_round_trip import PARAMETERS, SAMPLES, Generator  # noqa: E402
from test_saved_forms import FORMS  # noqa: E402
from test_spellings import OLD_AND_NEW  # noqa: E402

from scripts import function_text  # noqa: E402

texts = [
    *FORMS.values(),
    *map(misuse, range(5000)),
    *(path.read_text() for path in SAMPLES.iterdir()),
    *(function_text(body) for body, _ in WRONG),
    *(function_text(old, dialect="tir") for old, _ in OLD_AND_NEW),
    *(function_text(new) for _, new in OLD_AND_NEW),
    *(function_text("\n".join(Generator(seed).statement(1)), PARAMETERS) for seed in range(30)),
]
folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for number, text in enumerate(texts):
    (folder / f"seed_{number}").write_bytes(text.encode())
