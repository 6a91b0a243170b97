"""Finding devices, and what happens when they are missing, full or lost."""

import importlib.resources
import subprocess

import pytest

import standin
import stratir
from processes import run_python
from stratir.script import T


@T.prim_func
def fill(A: T.Buffer((4,), "int32")):
    for t in T.thread_binding(4, thread="threadIdx.x"):
        A[t] = t


def test_devices_of_every_kind_are_listed():
    assert {"cpu", "vulkan", "webgpu", "opencl"} <= {device.kind for device in stratir.devices()}


@pytest.mark.parametrize("kind", ["vulkan", "webgpu", "opencl"])
def test_limits_come_from_the_device_under_the_users_options(kind, monkeypatch):
    own = stratir.device(kind).properties
    target = stratir.build(fill, {"kind": kind, "max_num_threads": 8}).target
    assert (target.max_threads_per_block, target.max_shared_bytes) == (8, own["max_shared_memory_per_block"])
    monkeypatch.setenv("STRATIR_SIMULATE", "all")
    assert stratir.build(fill, kind).target.max_shared_bytes == stratir.Target(kind).max_shared_bytes


def test_the_simulator_stands_in_only_for_the_kinds_that_are_named(monkeypatch):
    monkeypatch.setenv("STRATIR_SIMULATE", "cuda,webgpu")
    assert [stratir.device(kind).simulated for kind in ("cpu", "cuda", "vulkan", "webgpu")] == [
        False,
        True,
        False,
        True,
    ]
    monkeypatch.setenv("STRATIR_SIMULATE", "cdua")
    with pytest.raises(stratir.Error, match="cdua"):
        stratir.device("cuda")


def test_a_module_refuses_a_device_of_another_kind():
    with pytest.raises(stratir.Error, match=r"cuda.*opencl:0"):
        stratir.build(fill, "cuda", device="opencl")


def test_without_drivers_a_build_gives_source_and_a_call_says_what_to_do(tmp_path):
    code = """
    remedies = {"cuda": "STRATIR_CUDA_DRIVER", "vulkan": "mesa-vulkan", "webgpu": "mesa-vulkan", "opencl": "pocl"}
    for kind, remedy in remedies.items():
        module = stratir.build(double_on_threads, kind)
        assert module.kernels[0].source or module.kernels[0].spirv
        with pytest.raises(stratir.Error, match=f"(?s)no {kind} device.*{remedy}.*STRATIR_SIMULATE={kind}"):
            check(module)
    with pytest.raises(stratir.Error, match="NVRTC"):
        stratir.build(double_on_threads, "cuda").compile()
    assert [device.kind for device in stratir.devices()] == ["cpu"]
    """
    names = ["STRATIR_CUDA_DRIVER", "STRATIR_NVRTC", "VK_ICD_FILENAMES", "VK_DRIVER_FILES", "OCL_ICD_VENDORS"]
    run_python(tmp_path, code, STRATIR_VULKAN_VALIDATION=0, **dict.fromkeys(names, tmp_path / "absent"))


# Each library puts a few functions in front of the real loader's, and fails them while FAULT says so.
FAULTY_LOADERS = {
    "vulkan": (
        "STRATIR_VULKAN_LOADER",
        "libvulkan.so.1",
        """
        int vkAllocateMemory(P a, P b, P c, P d) { return is("full") ? -2 : REAL(int, vkAllocateMemory)(a, b, c, d); }
        int vkQueueSubmit(P a, int b, P c, P d) { return is("lost") ? -4 : REAL(int, vkQueueSubmit)(a, b, c, d); }
        void vkCmdDispatch(P a, int x, int y, int z) { REAL(void, vkCmdDispatch)(a, is("invalid") ? 70000 : x, y, z); }
        """,
    ),
    "webgpu": (
        "STRATIR_WGPU",
        str(importlib.resources.files("wgpu") / "resources" / "libwgpu_native-release.so"),
        """
        P wgpuDeviceCreateCommandEncoder(P device, P options) {
          if (is("lost")) REAL(void, wgpuDeviceDestroy)(device);
          return REAL(P, wgpuDeviceCreateCommandEncoder)(device, options);
        }
        """,
    ),
    "opencl": (
        "STRATIR_OPENCL_LOADER",
        "libOpenCL.so.1",
        """
        P clCreateBuffer(P a, long b, long c, P d, int* result) {
          return is("full") ? (*result = -4, (P)0) : REAL(P, clCreateBuffer)(a, b, c, d, result);
        }
        int clFinish(P a) { int result = REAL(int, clFinish)(a); return is("lost") ? -36 : result; }
        """,
    ),
}


def faulty_loader(folder, kind):
    variable, real, functions = FAULTY_LOADERS[kind]
    source = f"""
    #include <dlfcn.h>
    #include <stdlib.h>
    #include <string.h>
    typedef void* P;
    static int is(const char* fault) {{ return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }}
    #define REAL(Result, name) ((Result (*)())dlsym(dlopen("{real}", RTLD_NOW), #name))
    {functions}
    """
    library = folder / "faulty.so"
    linked = real if "/" in real else f"-l:{real}"
    command = ["cc", "-std=gnu11", "-shared", "-fPIC", "-Wl,--no-as-needed", linked, "-x", "c", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return {variable: library}


@pytest.mark.parametrize("kind", ["vulkan", "opencl"])
def test_a_call_that_finds_no_memory_names_the_array_and_the_next_works(kind, tmp_path):
    code = f"""
    module = stratir.build(double_on_threads, "{kind}")
    check(module)
    os.environ["FAULT"] = "full"
    with pytest.raises(stratir.Error, match="'X'.*out of memory"):
        check(module, 5000)
    os.environ["FAULT"] = ""
    check(module, 5000)
    """
    run_python(tmp_path, code, **faulty_loader(tmp_path, kind))


@pytest.mark.parametrize("kind", ["vulkan", "webgpu"])
def test_memory_that_is_kept_for_reuse_is_given_back_when_a_device_is_full(kind, tmp_path):
    # These devices' memory is the process's own.
    code = f"""
    import resource

    stratir.empty(1, device="{kind}")
    with open("/proc/self/statm") as numbers:
        used = int(numbers.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 500 * 2**20, resource.RLIM_INFINITY))
    with pytest.raises(stratir.Error, match="{kind}:0 is out of memory"):
        [stratir.empty(120 * 2**20, "int8", "{kind}") for _ in range(10)]
    assert len([stratir.empty(96 * 2**20, "int8", "{kind}") for _ in range(3)]) == 3
    """
    run_python(tmp_path, code, MALLOC_ARENA_MAX=1)


@pytest.mark.parametrize("kind", FAULTY_LOADERS)
def test_a_lost_device_says_so_from_then_on(kind, tmp_path):
    code = f"""
    module = stratir.build(double_on_threads, "{kind}")
    kept = stratir.empty(4, device="{kind}")
    check(module)
    os.environ["FAULT"] = "lost"
    with pytest.raises(stratir.Error, match="{kind}:0.* is lost"):
        check(module)
    os.environ["FAULT"] = ""
    with pytest.raises(stratir.Error, match="is lost"):
        kept.numpy()
    """
    run_python(tmp_path, code, **faulty_loader(tmp_path, kind))


def test_a_message_of_the_validation_layers_is_an_error(tmp_path):
    code = """
    module = stratir.build(double_on_threads, "vulkan")
    with pytest.raises(stratir.Error, match="(?s)validation.*groupCountX"):
        check(module)
    """
    run_python(tmp_path, code, FAULT="invalid", **faulty_loader(tmp_path, "vulkan"))


@pytest.mark.parametrize("kind", ["cuda", "vulkan", "webgpu", "opencl"])
def test_memory_holds_steady_over_many_calls_and_threads_and_a_fork_is_refused(kind, tmp_path):
    code = f"""
    from concurrent.futures import ThreadPoolExecutor

    def resident_bytes():
        with open("/proc/self/statm") as numbers:
            return int(numbers.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    module = stratir.build(double_on_threads, "{kind}")
    for call in range(11_000):
        check(module, 1 + call % 3)
        if call == 1000:
            before = resident_bytes()
    assert resident_bytes() - before < 2**20, resident_bytes() - before

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: check(module, n), range(200)))

    if os.fork() == 0:
        try:
            check(module)
        except stratir.Error as error:
            del module
            os._exit(0 if "spawn" in str(error) else 1)
        os._exit(1)
    assert os.wait()[1] == 0
    """
    run_python(tmp_path, code, STRATIR_VULKAN_VALIDATION=0, **(standin.variables() if kind == "cuda" else {}))
