"""The file of tuning records."""

import concurrent.futures
import json
from pathlib import Path

import pytest

import stratir
from stratir._schedule import as_module
from stratir._tune import records
from toy_rules import FAST, doubling, option_of

SAMPLE = (Path(__file__).parent / "records_version_1.jsonl").read_text()
TARGET = "cpu -mcpu=x86-64"  # It names its machine, so the sample applies on any.


def is_used(path, target=TARGET):
    return '"option"' in stratir.autoschedule(doubling(), target, records=path).mod.script()


def read(path):
    return records.read(path, as_module(doubling()))


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "records.jsonl"
    path.write_text(SAMPLE)
    return path


@pytest.mark.parametrize(
    "text", [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n\r\n"), SAMPLE.strip(), SAMPLE + "\0" * 9]
)
def test_version_1_is_read(path, text):
    path.write_text(text)
    assert option_of(stratir.autoschedule(doubling(), TARGET, records=path)) == FAST


def test_a_record_is_for_its_target_and_its_machine(path):
    with pytest.warns(UserWarning, match="tuned for .*x86-64"):
        assert not is_used(path, "cpu")
    lines = [json.loads(line) | {"target": {"kind": "cpu"}, "machine": "another"} for line in SAMPLE.splitlines()]
    records.append(path, *lines)
    with pytest.warns(UserWarning, match="tuned for .* on another"):
        assert not is_used(path, "cpu")
    records.append(path, *(line | {"machine": records.machine_of(stratir.device())} for line in lines))
    assert is_used(path, "cpu")
    assert is_used(path, "llvm")


def test_names_of_variables_do_not_count_and_all_else_does():
    def mark(*changes):
        script = (
            'def f(A, n):\n    T.func_attr({"global_symbol": "f"})\n    A[n] = T.exp(A[0] * 2) if n and A[1] else n'
        )
        for old, new in changes:
            script = script.replace(old, new)
        return records.fingerprint(script)

    assert mark() == mark(("A", "B"), ("f(A", "g(A"), ('"f"', '"g"'))
    others = [("exp", "log"), ("2", "3"), (" and", " or"), ("A[n]", "n[A]"), ("\n    A[n]", "\n        A[n]")]
    assert len({mark(), *map(mark, others)}) == 6


def test_a_run_killed_at_any_byte_loses_only_its_last_line(path):
    whole, line = read(path), SAMPLE.splitlines()[0]
    for length in range(1, len(line), 7):
        path.write_text(SAMPLE + line[:length])
        records.append(path, whole[0])
        assert read(path) == [*whole, whole[0]]


def test_writers_at_the_same_time_keep_their_lines_whole(path):
    record = read(path)[0] | {"message": "x" * 50_000}
    before = len(read(path))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: records.append(path, record), range(40)))
    assert read(path)[before:] == [record] * 40


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import numpy\n", "line 1 of .* is no tuning record"),
        (SAMPLE + "[1]\n", "line 3 of .* is no tuning record"),
        (SAMPLE.replace('tuning": 1', 'tuning": 2'), "version 2"),
        (SAMPLE.replace('"sizes": {}', '"sizes": 3'), "line 1 .* its 'sizes' is 3"),
        (SAMPLE.replace('"order": 1', '"order": "1"'), "choices must be integers"),
    ],
)
def test_another_file_is_refused_and_left_as_it_is(path, text, message):
    path.write_text(text)
    for attempt in (stratir.autoschedule, stratir.tune):
        with pytest.raises(stratir.Error, match=message):
            attempt(doubling(), TARGET, records=path)
    assert path.read_text() == text


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(stratir.Error, match=r"cannot be read.*absent"):
        is_used(tmp_path / "absent")
