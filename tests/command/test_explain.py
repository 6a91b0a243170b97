"""`stratir.explain`: its facts, and its page as Chromium lays it out."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import stratir
from browser import page_result
from stratir.script import T, from_source

blur = runpy.run_path(str(Path(__file__).parents[2] / "examples/blur.py"))["blur"]

# The page's own policy forbids scripts, so this one measures it from outside, in a frame.
MEASURE = """
const frame = document.body.appendChild(document.createElement("iframe"));
frame.style.cssText = "width: 1100px; height: 900px";
await new Promise((done) => Object.assign(frame, { onload: done, srcdoc: given }));
const all = (selector) => [...frame.contentDocument.querySelectorAll(selector)];
const boxes = (selector) => all(selector).map((each) => each.getBoundingClientRect().toJSON());
for (const each of all("details")) each.open = true;
return {
  buffers: boxes("rect.buffer"), barriers: boxes("path.barrier"),
  bound: boxes("path.bound"), limit: boxes("path.limit"),
  text: frame.contentDocument.body.innerText, passes: all(".stages summary").map((each) => each.firstChild.data.trim()),
  added: all(".added").map((each) => each.textContent), foreign: all("script, img, link, [src], [href]").length,
  overflow: frame.contentDocument.documentElement.scrollWidth - frame.contentDocument.documentElement.clientWidth,
};
"""


def laid_out(explanation):
    return page_result(MEASURE, explanation.html())


def test_the_example_is_right_and_its_plan_is_explained():
    x, y = np.random.default_rng(0).random((1026, 1026), "float32"), np.zeros((1024, 1024), "float32")
    stratir.build(blur, "vulkan")(x, y)
    np.testing.assert_allclose(y.T, np.lib.stride_tricks.sliding_window_view(x, (3, 3)).mean((2, 3)), rtol=1e-5)

    explanation = stratir.explain(stratir.build(blur, "cuda"))
    (kernel,) = explanation.kernels
    tile, rows, done = kernel.buffers
    assert (tile.bytes, rows.bytes, done.bytes) == (34 * 34 * 4, 34 * 32 * 4, 32 * 32 * 4)
    assert kernel.shared_bytes == kernel.shared_lower_bound == tile.bytes + rows.bytes
    assert [(each.earlier.number, each.later.number) for each in kernel.barriers] == [(17, 21), (21, 22), (22, 23)]
    assert kernel.occupancy.blocks == 2
    assert all(barrier.later.text.strip() in str(explanation) for barrier in kernel.barriers)
    assert json.loads(json.dumps(explanation.as_json()))["kernels"][0]["buffers"][1]["name"] == "rows"
    assert explanation.stages[-1].script == stratir.lower(blur, "cuda").script()
    assert "\n        21 |     rows[r, x] =" in str(explanation)  # Two spaces for each of its loop and its branch.
    assert explanation._repr_html_() in explanation.html()


def test_the_page_in_chromium():
    page = laid_out(stratir.explain(blur, target="cuda"))
    tile, rows, done = page["buffers"]
    assert tile["height"] / done["height"] == pytest.approx(34 * 34 / 1024, rel=0.02)
    # `done` takes the place of `tile`, once the second barrier has passed.
    assert done["bottom"] == pytest.approx(tile["bottom"], abs=1)
    assert tile["right"] < page["barriers"][1]["x"] < done["left"]
    assert page["limit"][0]["y"] < page["bound"][0]["y"] == pytest.approx(rows["top"], abs=2)
    assert "plan_shared_memory" in page["passes"]
    assert any("tvm_storage_sync" in line for line in page["added"])
    assert "__syncthreads()" in page["text"]
    assert (page["foreign"], page["overflow"]) == (0, 0)


def test_the_users_text_stays_text():
    markup = "</td></pre><img src=x onerror=alert(1)>"
    text = f"""
@T.prim_func
def f(X: T.Buffer((64,), "float32")):
    T.func_attr({{"global_symbol": "{markup}"}})
    for t in T.thread_binding(64, thread="threadIdx.x"):
        S = T.alloc_buffer((64,), "float32", scope="shared")
        S[t] = X[t]  # {markup} \x1b[2J
        X[t] = S[63 - t]
"""
    explanation = stratir.explain(from_source(text, file_name=markup), target="cuda")
    page = laid_out(explanation)
    assert page["foreign"] == 0
    assert f"S[t] = X[t]  # {markup}" in page["text"]
    assert "\x1b" not in str(explanation)


@T.prim_func
def reverse(x: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    for t in T.thread_binding(32, thread="threadIdx.x"):
        S = T.alloc_buffer((n,), "float32", scope="shared.dyn")
        for i in range(n // 32):
            S[i * 32 + t] = X[i * 32 + t]
        for i in range(n // 32):
            X[i * 32 + t] = S[n - 1 - i * 32 - t]


@pytest.mark.parametrize("target", ["cuda", "vulkan", "webgpu", "opencl"])
def test_symbolic_sizes_are_those_of_the_arguments(target):
    x = np.arange(96, dtype="float32")
    (kernel,) = stratir.explain(reverse, x, target=target).kernels
    assert (kernel.sizes, kernel.shared_bytes, kernel.bytes_used) == ({"n": 96}, 384, 768)
    assert (x == np.arange(96)).all()


def test_the_arms_of_a_branch_are_shown_apart():
    @T.prim_func
    def swap(X: T.Buffer((32,), "int32"), Y: T.Buffer((64,), "int32")):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            if X[t] > 0:
                Y[t] = 1
            else:
                Y[t + 32] = 2

    (kernel,) = stratir.explain(swap, target="cuda").kernels
    assert [line.text.strip() for line in kernel.lines[-3:]] == ["Y[t] = 1", "else:", "Y[t + 32] = 2"]


def test_what_cannot_be_found_out_is_a_note():
    @T.prim_func
    def fussy(X: T.Buffer((32,), "float32"), mode: T.int32):
        assert mode == 77, "the mode is wrong"
        for t in T.thread_binding(32, thread="threadIdx.x"):
            X[t] = 0.0

    explanation = stratir.explain(fussy, target="cuda")
    assert explanation.kernels[0].launch is None
    assert "the mode is wrong" in explanation.notes[0]
    assert "the mode is wrong" in explanation.html()
    assert "no shared memory" in str(stratir.explain(fussy, target="cpu"))


@pytest.mark.parametrize("action", [stratir.explain, stratir.check])
def test_a_target_by_position_is_named_as_the_mistake(action):
    with pytest.raises(stratir.Error, match="write target='cuda'"):
        action(blur, "cuda")


def test_a_loaded_module_is_refused(tmp_path):
    stratir.build(blur, "webgpu").save(tmp_path / "blur.stratir")
    with pytest.raises(stratir.Error, match="loaded from a file"):
        stratir.explain(stratir.load(tmp_path / "blur.stratir"))


@pytest.mark.parametrize("kind", ["cuda", "vulkan", "webgpu", "opencl"])
def test_a_kernel_that_does_not_fit_is_explained_with_its_refusal(kind):
    target = {"kind": kind, "max_shared_memory_per_block": 6000}
    with pytest.raises(stratir.Error) as refused:
        stratir.build(blur, target)
    explanation = stratir.explain(blur, target=target)
    (kernel,) = explanation.kernels
    assert explanation.refusal == str(refused.value)
    assert (kernel.shared_bytes, kernel.shared_limit) == (8976, 6000)
    assert "refused: a kernel of 'blur' needs 8976 bytes" in str(explanation)
    if kind == "cuda":
        page = laid_out(explanation)
        top, bottom = min(box["top"] for box in page["buffers"]), max(box["bottom"] for box in page["buffers"])
        assert (bottom - page["limit"][0]["y"]) / (bottom - top) == pytest.approx(6000 / 8976, abs=0.02)
        assert "allows at most 6000" in page["text"]


def test_counts_that_stop_within_the_only_block_say_so(monkeypatch):
    @T.prim_func
    def long(X: T.Buffer((4096, 32), "float32")):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            for i in range(4096):
                X[i, t] += 1.0

    monkeypatch.setattr("stratir._explain.COUNT_BUDGET", 100)
    assert "over 1 block, and stopped before the end" in str(stratir.explain(long, target="cuda"))


def test_only_the_limit_of_shared_memory_is_waived():
    with pytest.raises(stratir.Error, match="threads in a block"):
        stratir.explain(blur, target={"kind": "cuda", "max_shared_memory_per_block": 6000, "max_num_threads": 512})
