"""The folders of src/ use each other as the build and docs/architecture.md say."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LINKS = {
    words.split()[0]: set(words.split()[1:])
    for words in re.findall(r"^stratir_folder\((.*)\)", (ROOT / "src/CMakeLists.txt").read_text(), re.M)
}


def reachable(folder):
    return {folder}.union(*map(reachable, LINKS[folder]))


def test_a_folder_includes_only_what_it_links():
    for folder in LINKS:
        for file in (ROOT / "src" / folder).rglob("*.[hc]*"):
            assert set(re.findall(r'^#include "(\w+)/', file.read_text(), re.M)) <= reachable(folder), file


def test_the_architecture_page_gives_the_links():
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert {
        folder: set(re.findall(r"`(\w+)`", uses)) for folder, uses in rows if folder not in ("api", "bindings")
    } == LINKS


def test_the_simulator_and_the_runtime_stand_apart():
    assert reachable("sim").isdisjoint({"arith", "memory", "lower"})
    assert reachable("runtime") == {"runtime", "support"}
