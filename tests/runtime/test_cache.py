"""The C compiler, and the disk cache in front of it."""

import platform
import shutil
import stat

import numpy as np
import pytest

import stratir
from processes import finish, run_python, start_python
from stratir.script import T


@T.prim_func
def seven(A: T.Buffer((1,), "int32")):
    A[0] = 7


def build_and_check(target="cpu"):
    module, values = stratir.build(seven, target), np.zeros(1, "int32")
    module(values)
    assert values[0] == 7
    return module


class Cache:
    """An empty cache, and a compiler that counts its runs."""

    def __init__(self, folder):
        self.root = folder / "not yet" / "cache"
        self.runs = folder / "runs"
        self.compiler = folder / "a; compiler"
        self.runs.touch()
        self.compiler.write_text(f'#!/bin/sh\necho >> "{self.runs}"\nexec {shutil.which("cc")} "$@"\n')
        self.compiler.chmod(0o700)

    def compilations(self):
        return len(self.runs.read_text())

    def entries(self):
        return list(self.root.glob("*/*"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    made = Cache(tmp_path)
    monkeypatch.setenv("STRATIR_CACHE_DIR", str(made.root))
    monkeypatch.setenv("STRATIR_CC", str(made.compiler))
    return made


def test_a_hit_starts_no_process_and_other_options_or_another_compiler_miss(cache):
    build_and_check()
    build_and_check()
    assert cache.compilations() == 1
    build_and_check({"kind": "cpu", "mcpu": "x86-64" if platform.machine() == "x86_64" else "cortex-a53"})
    assert cache.compilations() == 2
    cache.compiler.write_text(cache.compiler.read_text() + "# a new version\n")
    build_and_check()
    assert cache.compilations() == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-100], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_made_again_and_harms_no_loaded_module(cache, damage):
    loaded = build_and_check()
    (entry,) = cache.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    loaded(np.zeros(1, "int32"))
    build_and_check()
    build_and_check()
    assert cache.compilations() == 2


def test_the_cache_is_private_and_one_that_others_can_write_is_passed_over(cache):
    build_and_check()
    (entry,) = cache.entries()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache.root, entry.parent, entry)] == [0o700, 0o700, 0o600]
    entry.parent.chmod(0o777)
    build_and_check()
    assert cache.compilations() == 2


def test_a_cache_that_cannot_be_made_is_passed_over(cache, monkeypatch):
    monkeypatch.setenv("STRATIR_CACHE_DIR", str(cache.runs / "under a file"))
    build_and_check()
    assert cache.compilations() == 1


def test_a_full_cache_is_left_clean(cache, tmp_path):
    build_and_check()
    (entry,) = cache.entries()
    # With this limit a file can hold the library, and not the library with its checksum.
    code = f"""
    import resource

    @T.prim_func
    def seven(A: T.Buffer((1,), "int32")):
        A[0] = 7

    resource.setrlimit(resource.RLIMIT_FSIZE, ({entry.stat().st_size - 1}, resource.RLIM_INFINITY))
    values = np.zeros(1, "int32")
    stratir.build(seven)(values)
    assert values[0] == 7
    """
    entry.unlink()
    run_python(tmp_path, code)
    assert not cache.entries()


def test_several_processes_share_one_cache(cache, tmp_path):
    for process in [start_python(tmp_path, "check(stratir.build(double))") for _ in range(4)]:
        finish(process)
    assert len(cache.entries()) == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="instruction sets are checked on x86-64")
def test_code_for_instructions_that_the_cpu_lacks_is_never_run(cache):
    # No CPU since 2016 has FMA4.
    cache.compiler.write_text(cache.compiler.read_text().replace('"$@"', '"$@" -mfma4'))
    with pytest.raises(stratir.Error, match=r"lacks: .*FMA4"):
        build_and_check()


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.delenv("STRATIR_CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(stratir.Error, match=r"(?s)C compiler.*apt-get install gcc"):
        stratir.build(seven)


def test_a_compiler_that_fails_is_quoted_and_leaves_nothing(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cache.compiler.write_text("#!/bin/sh\necho out of order >&2\nexit 1\n")
    with pytest.raises(stratir.Error, match="out of order"):
        stratir.build(seven)
    assert not cache.entries()
    assert not list(tmp_path.glob("stratir-*"))
