"""Programs that look for a runtime must get the answers that they would without the agent."""

import shutil
import sys

import pytest

from harness import APPS, BUILD

HOST = APPS / "probes/host"
PLUGIN = APPS / "probes/plugin.so"
HIP_DOUBLE = BUILD / "tests/doubles/hip/libhip-double.so"

needs_hip = pytest.mark.skipif(not PLUGIN.exists(), reason="HIP's headers are not installed")

# As Triton reaches HIP: by dlopen and dlsym, and from ROCm 6.2 on through hipGetProcAddress.
LOOKUP_SCRIPT = """
import sys
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_void_p, create_string_buffer
hip = CDLL(sys.argv[1])
image, module, function, found = create_string_buffer(16), c_void_p(), c_void_p(), c_void_p()
assert not hip.hipModuleLoadData(byref(module), image)
assert not hip.hipModuleGetFunction(byref(function), module, b"triton_add")
assert not hip.hipGetProcAddress(b"hipModuleLaunchKernel", byref(found), 0, 0, None)
for launch in hip.hipModuleLaunchKernel, CFUNCTYPE(c_int, *[c_void_p] * 11)(found.value):
    assert not launch(function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
assert not hip.hipDeviceSynchronize()
"""


def test_a_program_without_a_runtime_finds_none(session):
    bare = session.node.run([HOST]).stdout
    assert "weak: 0 0 0 0\n" in bare and "host hipMalloc: absent, error\n" in bare
    for env in ({}, {"GPUTRACE_DISABLE": "1"}):
        assert session.record(HOST, env=env).stdout == bare
    assert session.table("ranks") == []


@needs_hip
def test_a_program_with_one_runtime_finds_that_one(session):
    preloaded = f'LD_PRELOAD="$LD_PRELOAD {HIP_DOUBLE}" exec {HOST}'
    bare = session.node.run(preloaded).stdout
    assert "weak: 1 0 0 0\n" in bare and "next hipMalloc: found, no error\n" in bare
    assert session.record("sh", "-c", preloaded).stdout == bare


@needs_hip
def test_a_runtime_behind_rtld_local_is_traced_and_stays_local(session):
    command = [HOST, PLUGIN, PLUGIN]
    bare = session.node.run(command).stdout
    assert "plugin hipMalloc: found" in bare and "host hipMalloc: found" not in bare
    assert session.record(*command).stdout == bare
    assert session.counts("kernels") == {"void scale<float>(float*, int)": 2}


@needs_hip
def test_functions_that_are_looked_up_are_traced(session):
    session.record(sys.executable, "-c", LOOKUP_SCRIPT, HIP_DOUBLE)
    assert session.counts("kernels") == {"triton_add": 2}


def test_looking_for_a_runtime_runs_no_constructor_early(session):
    shutil.copy(APPS / "probes/starter.so", session.node.dir / "second.so")
    line = f'LD_PRELOAD="$LD_PRELOAD {APPS}/probes/starter.so ./second.so" exec /bin/true'
    runtime = {"RUNTIME": str(BUILD / "tests/doubles/cnrt/libcnrt.so")}
    assert session.record("sh", "-c", line, env=runtime).stdout == "begins\nends\n" * 2
    assert session.counts("calls") == {"cnrtSyncDevice": 2}


@pytest.mark.parametrize("order", ["{tool}:$LD_PRELOAD", "$LD_PRELOAD:{tool}"])
def test_another_tool_s_dlsym_does_no_harm(session, order):
    preload = order.format(tool=APPS / "probes/other_dlsym.so")
    done = session.record("sh", "-c", f"LD_PRELOAD={preload} exec env {HOST}")
    assert done.stdout.startswith("weak: 0 0 0 0\n")
