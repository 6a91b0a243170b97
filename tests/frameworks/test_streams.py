"""Which CUDA stream a call works on, and when it waits. The stand-in driver keeps the log."""

from pathlib import Path

import standin
from processes import run_python


def test_a_call_works_on_the_stream_of_its_tensors(tmp_path):
    code = f"""
    import sys
    sys.path.append({str(Path(__file__).parent)!r})
    from mock_producer import PlainArray, array_type_on, c_void_p, driver, driver_log

    @T.prim_func
    def double_at_once(X: T.Buffer((8,), "float32"), Y: T.Buffer((8,), "float32")):
        for i in T.thread_binding(8, thread="threadIdx.x"):
            Y[i] = X[i] * 2

    direct, staged = stratir.build(double_at_once, "cuda"), stratir.build(double_on_threads, "cuda")
    values = np.arange(8, dtype="float32")
    on_0, on_7, on_9 = map(array_type_on, (0, 7, 9))

    def log(module, make_input, make_output):
        x, y = make_input(values), make_output(values * 0)
        lines = driver_log(lambda: module(x, y))
        assert (y.tensor.numpy() == values * 2).all()
        return lines

    def joined(*lines):
        return ["wait for 0 on 7", *lines, "wait for 7 on 0"]

    assert log(direct, on_7, on_7) == ["launch on 7"]
    assert log(direct, on_0, on_0) == ["launch on 0"]
    assert log(direct, PlainArray, PlainArray) == ["launch on 0", "synchronize on 0"]
    assert log(staged, on_7, on_7) == joined("launch on 7", "launch on 7")
    assert log(direct, lambda x: stratir.tensor(x, "cuda"), on_7) == joined("launch on 7")
    assert log(direct, np.array, on_7) == joined("upload on 7", "launch on 7", "synchronize on 7")
    assert log(direct, PlainArray, on_7) == joined("launch on 7", "synchronize on 7")
    assert log(direct, on_7, on_9) == joined("launch on 7", "synchronize on 7")

    driver.cuStreamBeginCapture_v2(c_void_p(7), 0)
    assert log(direct, on_7, on_7) == ["launch on 7"]
    with pytest.raises(stratir.Error, match="CUDA graph"):
        log(staged, on_7, on_7)
    assert log(staged, on_0, on_0) == ["launch on 0", "launch on 0"]
    """
    run_python(tmp_path, code, **standin.variables())


def test_importing_stratir_imports_no_framework(tmp_path):
    code = """
    import sys
    check(stratir.build(double))
    assert not {"torch", "jax", "cupy", "ml_dtypes", "dask", "distributed", "tqdm"} & set(sys.modules)
    """
    run_python(tmp_path, code)
