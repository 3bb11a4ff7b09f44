"""fs/devices/nvml.h against NVIDIA's own header, and the library that comes with that."""

import re

from harness import BUILD, SOURCE

TOOLKIT = BUILD / "tests/stacks/nvml"
CONSTANTS = {
    "NVML_NOT_SUPPORTED": "NVML_ERROR_NOT_SUPPORTED", "NVML_GPU_IS_LOST": "NVML_ERROR_GPU_IS_LOST",
    "NVML_FUNCTION_NOT_FOUND": "NVML_ERROR_FUNCTION_NOT_FOUND", "NVML_SM_CLOCK": "NVML_CLOCK_SM",
    "NVML_GPU_TEMPERATURE": "NVML_TEMPERATURE_GPU", "NVML_MEMORY_V2": "nvmlMemory_v2",
    "NVML_UNCORRECTED": "NVML_MEMORY_ERROR_TYPE_UNCORRECTED",
    "NVML_SINCE_DRIVER_LOAD": "NVML_VOLATILE_ECC",
    "NVML_XID_EVENT": "nvmlEventTypeXidCriticalError",
    "NVML_POWER_CAP": "nvmlClocksEventReasonSwPowerCap",
    "NVML_HARDWARE_SLOWDOWN": "nvmlClocksThrottleReasonHwSlowdown",
    "NVML_SOFTWARE_THERMAL": "nvmlClocksEventReasonSwThermalSlowdown",
    "NVML_HARDWARE_THERMAL": "nvmlClocksThrottleReasonHwThermalSlowdown",
    "NVML_POWER_BRAKE": "nvmlClocksThrottleReasonHwPowerBrakeSlowdown"}
STRUCTS = {
    ("nvml_pci", "nvmlPciInfo_t"): {"domain": "domain", "bus": "bus", "device": "device"},
    ("nvml_use", "nvmlUtilization_t"): {"gpu": "gpu"},
    ("nvml_memory", "nvmlMemory_t"): {"used": "used"},
    ("nvml_memory_v2", "nvmlMemory_v2_t"): {"version": "version", "used": "used"},
    ("nvml_event", "nvmlEventData_t"): {"data": "eventData"}}


def test_our_declarations_are_nvidias(bare_node):
    ours = SOURCE / "fs/devices/nvml.h"
    theirs, = TOOLKIT.glob("targets/*/include/nvml.h")
    assert set(re.findall(r"\bNVML_\w+", ours.read_text())) == {*CONSTANTS, "NVML_FUNCTIONS"}
    facts = [f"(long){mine} == (long){real}" for mine, real in CONSTANTS.items()]
    for (mine, real), members in STRUCTS.items():
        facts += [f"sizeof(struct {mine}) == sizeof({real})"]
        facts += [f"offsetof(struct {mine}, {a}) == offsetof({real}, {b})"
                  for a, b in members.items()]
    for name, parameters in re.findall(r"X\((\w+), (.*)\)", ours.read_text()):
        zeros = ", ".join("0" for word in parameters.split(",") if word != "void")
        facts.append(f"sizeof(nvml{name}({zeros})) == sizeof(int)")
    bare_node.run(["gcc", "-fsyntax-only", "-Werror", "-Wno-deprecated-declarations", "-xc", "-",
                   "-include", "stddef.h", "-include", theirs, "-include", ours],
                  input="".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts))


def test_the_real_library_without_a_driver_gives_the_reason(bare_node):
    library, = TOOLKIT.glob("targets/*/lib/stubs/libnvidia-ml.so")
    (bare_node.dir / "libnvidia-ml.so.1").symlink_to(library)
    bare_node.env["LD_LIBRARY_PATH"] = str(bare_node.dir)
    bare_node.start_daemon()
    session = bare_node.new_session("s1")
    session.ctl("start")
    row, = session.table("devices")
    assert row["TEMP_C"] == "-"
    assert "NVML: " in row["NAME"] and "cannot open" not in row["NAME"], row
