"""A pytest plugin that skips, with the reason, the tests that a sanitizer cannot run."""

import os

import pytest

LEFT_OUT = {
    "address": {
        "test_attach": "ASan's runtime cannot be loaded late, it poisons imports of its own that "
                       "an attach reads, and LSan cannot run under ptrace",
        "test_a_user_and_root_can_attach": "LSan cannot run under the unit's limits",
        "test_a_million_launches_leave_memory_flat": "ASan holds on to freed memory",
        "test_python_multiprocessing[fork]": "loaded late, ASan misjudges a reused thread stack",
        "test_another_tool_s_dlsym": "ASan starts through dlsym, which this tool replaces",
        "test_an_attach_sees_later": "ASan's runtime cannot be loaded late",
        "test_a_child_with_another_c": "this build's preloaded library needs glibc",
        "test_a_child_whose_glibc": "this build's preloaded library needs glibc",
        "cannot_enter_is_named[musl": "this build's preloaded library needs glibc",
        "preloaded_by_hand[thread": "a process cannot hold both ASan and TSan",
        "test_a_runtime_that_preloads_itself": "ASan cannot start behind the dynamic loader",
        "test_a_static_mpi": "ASan cannot start behind the dynamic loader",
        "arguments_reach_the_c_library": "ASan sets errno as it starts",
        "test_nvcc_program": "ASan's runtime cannot start in a program that nvcc built without it",
        "test_it_tells_no_gpu": "ASan cannot start in a program that nvcc built without it",
        "test_the_debian_package": "this build is slow to pack, and other tests run its code",
        "reads_only_what_the_user_may": "ASan cannot read its options in an unreadable program",
        "-SIGSEGV]": "ASan takes the signal for itself",
        "test_the_first_to_fail_is_told": "ASan takes the signal for itself",
        "test_a_hang_is_told_once": "LSan takes a file that is open at shutdown for a leak",
        "test_devices.py::test_gpu_counters": "ASan refuses CUPTI's RTLD_DEEPBIND",
        "test_devices.py::test_the_parts_of_test_gpu": "ASan refuses CUPTI's RTLD_DEEPBIND",
        "test_resources": "ASan fits neither these limits, nor valgrind, nor another sanitizer",
    },
    "thread": {
        "test_python_multiprocessing": "TSan cannot start in a program that was built without it",
        "test_sessions_and_open_files_per_user": "shutdown holds more locks than TSan can track",
    },
}


def pytest_collection_modifyitems(items):
    for part, reason in LEFT_OUT[os.environ["GPUTRACE_SANITIZER"]].items():
        for item in items:
            if part in item.nodeid:
                item.add_marker(pytest.mark.skip(reason=f"under this sanitizer: {reason}"))
