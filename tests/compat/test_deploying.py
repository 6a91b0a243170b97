"""TVM's ways to write a module to a file and to load it."""

import pickle

import numpy as np
import pytest
import tvm
from tvm import te
from tvm.contrib import cc, utils


def build_doubling(target):
    a = te.placeholder((te.var("n"),), name="A")
    b = te.compute(a.shape, lambda i: a[i] * 2, name="B")
    s = te.create_schedule(b.op)
    if target != "llvm":
        s[b].bind(b.op.axis[0], te.thread_axis("blockIdx.x"))
    return tvm.build(s, [a, b], target, name="twice")


def check(module, target):
    x, y = (tvm.nd.array(np.arange(5, dtype="float32"), tvm.device(target)) for _ in range(2))
    module["twice"](x, y)
    np.testing.assert_array_equal(y.numpy(), x.numpy() * 2)
    assert module.time_evaluator(module.entry_name, tvm.device(target), number=1)(x, y).mean > 0


@pytest.mark.parametrize("target", ["llvm", "cuda", "opencl"])
def test_an_exported_library_loads(target, tmp_path):
    build_doubling(target).export_library(tmp_path / "twice.so", cc.create_shared, options=["-O2"])
    loaded = tvm.runtime.load_module(str(tmp_path / "twice.so"))
    check(loaded, target)
    check(pickle.loads(pickle.dumps(loaded)), target)


def test_host_and_device_code_may_be_saved_apart():
    module, folder = build_doubling("cuda"), utils.tempdir()
    module.save(folder.relpath("twice.o"))
    module.imported_modules[0].save(folder.relpath("twice.ptx"))
    cc.create_shared(folder.relpath("twice.so"), [folder.relpath("twice.o")])
    loaded = tvm.runtime.load_module(folder.relpath("twice.so"))
    loaded.import_module(tvm.runtime.load_module(folder.relpath("twice.ptx")))
    check(loaded, "cuda")
    with pytest.raises(tvm.TVMError, match="cannot import another"):
        loaded.import_module(build_doubling("llvm"))
