"""GPUs' health and counters: NVML and amdgpu on doubles, and the real CUPTI's choice of metrics."""

import os
import struct
import subprocess

import pytest

import device_parts
from gpu_check import check
from harness import APPS, BUILD, GPUTRACED, Session, assert_one_line, parse_table, wait_until
from nvml import HEALTHY, Gpus
from scripted import ON_DOUBLE, app, built, do

FIGURES = ["BUSY_PCT", "MEMORY_BYTES", "CLOCK_MHZ", "POWER_W", "TEMP_C", "THROTTLE", "ERRORS"]
WELL = [97, 5 << 30, 1980, 351.25, 61, "none", 0]
HOST = os.uname().nodename
NO_PERMISSION, LOST = "error 4", "error 15"

needs_sampling = pytest.mark.skipif(not (BUILD / "obj/tests/doubles/cupti/pm_sampling.o").exists(),
                                    reason="it needs the CUDA toolkit, of 12.6 or later")


def with_gpus(node, count, **env):
    gpus = Gpus(node.dir / "gpus", count)
    node.env.update(gpus.env, **ON_DOUBLE, **env)
    node.start_daemon()
    session = node.new_session("s1")
    session.ctl("start")
    return gpus, session


def figures(row):
    return [row[column] for column in FIGURES]


def rank_on(session, rank, gpu):
    job = session.launch(app("cuda"), env={"RANK": str(rank), "CUDA_DOUBLE_GPU": str(gpu)})
    do(job, "init", "launch 1 1 1000", "sync")
    return job


def await_column(session, column, cells):
    wait_until(lambda: [row[column] for row in session.table("devices")] == cells,
               f"{column} to be {cells}")


def alerts(session, kind="device"):
    return [(row["RANKS"], row["TEXT"]) for row in session.table("alerts") if row["KIND"] == kind]


def test_without_a_gpu_it_gives_the_reason_and_no_figure(session):
    session.ctl("start")
    row = session.table("devices")[0]
    if row["DEVICE"] != "-":
        pytest.skip("this machine has a GPU")
    assert figures(row) == ["-"] * 7 and row["HOST"] == HOST
    assert "libnvidia-ml.so.1" in row["NAME"] and "amdgpu" in row["NAME"]
    assert "gputrace_device" not in session.read("metrics") and not session.events("device")


def test_devices_are_matched_to_ranks_and_their_trouble_raises_alerts(bare_node):
    gpus, session = with_gpus(bare_node, 4)
    jobs = [rank_on(session, rank, gpu) for rank, gpu in [(0, 2), (1, 0), (2, 0)]]
    await_column(session, "RANKS", ["1-2", "-", 0, "-"])
    assert all(figures(row) == WELL and row["NAME"] == "NVIDIA Double"
               for row in session.table("devices"))
    event = wait_until(lambda: session.events("device", device=2, ranks="0"), "a reading")[0]
    assert [event[key] for key in ("rank", "host", "bus", "uuid", "power_mw", "throttle")] == [
        -1, HOST, "0000:12:00.0", "GPU-2", 351250, "none"]
    assert f'gputrace_device_power_watts{{session="s1",host="{HOST}",device="2"}} 351.25\n' \
        in session.read("metrics")

    # Neither an idle device's low clock nor another job's trouble is this job's.
    gpus.set(1, reasons=0x1, clock=210, temperature=None, power=NO_PERMISSION)
    gpus.set(3, reasons=0x4, ecc=1)
    gpus.set(2, clock=600, temperature=93)
    await_column(session, "CLOCK_MHZ", [1980, 210, 600, 1980])
    await_column(session, "TEMP_C", [61, "-", 93, 61])
    gpus.set(2, reasons=0x48)
    gpus.set(0, xid=79, ecc=2)
    await_column(session, "ERRORS", [3, 0, 0, 1])
    await_column(session, "THROTTLE", ["none", "none", "thermal,hardware", "power"])
    await_column(session, "POWER_W", [351.25, "-", 351.25, 351.25])
    lacking = session.table("devices")[1]
    assert lacking["TEMP_C"] == "-" and "no power: Insufficient Permissions" in lacking["NAME"]
    gpus.set(2, busy=LOST)
    await_column(session, "BUSY_PCT", [97, 97, "-", 97])
    wait_until(lambda: len(alerts(session)) >= 4, "the alerts")
    device = f"of {HOST} (NVIDIA Double)"
    assert sorted(alerts(session), key=str) == [
        ("1,2", f"Device 0 {device} has had 2 uncorrected ECC errors since its driver was loaded."),
        ("1,2", f"Device 0 {device} reports the error XID 79."),
        (0, f"Device 2 {device} has fallen off the bus."),
        (0, f"Device 2 {device} throttles (thermal,hardware), at 600 MHz, 93 C, 351 W.")]
    clock, = (row for row in session.table("counters")
              if (row["SCOPE"], row["NAME"]) == ("device:2", "clock-mhz"))
    assert (clock["MIN"], clock["MAX"]) == (600, 1980)

    for job in jobs:
        job.finish()
    session.ctl("exit")
    at_the_end = session.read("devices")
    gpus.set(0, clock=1)
    assert [row["RANKS"] for row in parse_table(at_the_end)] == ["1-2", "-", 0, "-"]
    bare_node.gputrace("-s", "s1", "save", "saved")
    bare_node.gputrace("-s", "opened", "open", "saved")
    opened = Session(bare_node, "opened")
    assert opened.read("devices") == session.read("devices") == at_the_end
    assert opened.read("time/0s-1h/devices") == at_the_end


def test_a_call_that_hangs_or_crashes_stalls_nothing_else(bare_node):
    gpus, session = with_gpus(bare_node, 2)
    job = session.launch(APPS / "counted")
    await_column(session, "TEMP_C", [61, 61])
    gpus.set(0, power="hang")
    gpus.set(1, temperature=70)
    await_column(session, "TEMP_C", ["-", 70])
    do(job, "join")
    session.ctl("stop\nstart")
    assert len(session.events("mark")) == 1
    sick = session.table("devices")[0]
    assert figures(sick) == ["-"] * 7 and "does not answer" in sick["NAME"]
    assert wait_until(lambda: alerts(session), "the alert") == [
        ("-", f"Device 0 of {HOST} (NVIDIA Double) has stopped answering its driver's library.")]
    gpus.set(0, power=HEALTHY["power"])
    await_column(session, "TEMP_C", [61, 70])
    gpus.set(1, power="crash")
    await_column(session, "NAME", ["NVIDIA Double (gputrace-devices has ended)"] * 2)


def amd_metrics(revision, offset, form, *values):
    table = bytearray(struct.pack("<HBB", 256, 1, revision).ljust(256, b"\0"))
    struct.pack_into(form, table, offset, *values)
    return bytes(table)


def test_amdgpus_files(bare_node):
    node = bare_node
    if node.run("unshare --mount true", check=False).returncode:
        pytest.skip("it needs a mount namespace")
    usual = {"vendor": "0x1002\n", "gpu_busy_percent": "88\n", "mem_info_vram_used": "4096\n",
             "hwmon/hwmon3/freq1_input": "1700000000\n"}
    cards = {
        "0000:c1:00.0": usual | {
            "product_name": "Instinct MI300X\n", "hwmon/hwmon3/power1_input": "612000000\n",
            "hwmon/hwmon3/temp2_input": "77000\n", "gpu_metrics": amd_metrics(6, 40, "<I", 5)},
        "0000:10:00.0": usual | {
            "hwmon/hwmon3/power1_average": "300500000\n", "hwmon/hwmon3/temp1_input": "95000\n",
            "ras/umc_err_count": "ue: 1\nce: 7\n",
            "gpu_metrics": amd_metrics(3, 112, "<Q", 1 << 36)},
        "0000:02:00.0": usual | {"vendor": "0x8086\n"},
        "0000:d1:00.0": usual | {"power/runtime_status": "suspended\n"}}

    def put(bus, name, content):
        file = node.dir / "class" / bus / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    for number, (bus, files) in enumerate(cards.items()):
        for name, content in files.items():
            put(bus, name, content)
        (node.dir / f"class/drm/card{number}").mkdir(parents=True)
        (node.dir / f"class/drm/card{number}/device").symlink_to(f"../../{bus}")
    node.daemon = subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", 'mount --bind class /sys/class && exec "$@"', "-",
         GPUTRACED, "--foreground", "--no-mount"], env=node.env, cwd=node.dir)
    wait_until(lambda: not node.gputrace("ls", check=False).returncode, "the daemon")
    node.gputrace("new")
    node.gputrace("start")

    def table(name):
        return parse_table(node.gputrace("cat", name).stdout)

    wait_until(lambda: [row["THROTTLE"] for row in table("devices")] == ["thermal", "none", "-"])
    assert [[*figures(row), row["NAME"]] for row in table("devices")] == [
        [88, 4096, 1700, 300.5, 95, "thermal", 1, "AMD GPU"],
        [88, 4096, 1700, 612, 77, "none", "-", "Instinct MI300X"],
        ["-"] * 7 + ["AMD GPU (it is asleep)"]]
    put("0000:c1:00.0", "gpu_metrics", amd_metrics(6, 40, "<I", 6))
    wait_until(lambda: any("(Instinct MI300X) throttles (power)" in row["TEXT"]
                           for row in table("alerts")), "the alert")


def test_a_hip_rank_is_matched_by_its_bus_address(bare_node):
    _, session = with_gpus(bare_node, 2)
    session.launch(built(APPS / "hip/scenarios", "HIP"), "held")
    await_column(session, "RANKS", [0, "-"])


@needs_sampling
@pytest.mark.parametrize("chip", ["GA100", "GH100"])
def test_gpu_counters_go_to_the_kernels_that_fill_their_samples(bare_node, chip):
    _, session = with_gpus(bare_node, 2, CUPTI_DOUBLE_CHIP=chip)
    names = [row["NAME"] for row in parse_table(bare_node.gputrace("counters").stdout)
             if row["SCOPE"] == "device"]
    assert names == ["sm-active", "tensor-active", "occupancy", "dram-bandwidth",
                     "dram-read-bytes", "dram-write-bytes"]
    job = rank_on(session, 0, 1)
    session.ctl(f"count {' '.join(names)} every 2ms")
    wait_until(lambda: session.events("counter"), "a sample")
    do(job, "launch 0 1 5000", "launch 2 1 100000000", "sync")
    session.ctl("stop")
    rows = {(row["SCOPE"], row["NAME"]): row for row in session.table("counters")}
    assert rows["kernel:reduce", "dram-read-bytes"]["TOTAL"] in (49 * 2e9, 50 * 2e9)
    assert rows["kernel:reduce", "sm-active"]["MEAN"] == rows["device:1", "sm-active"]["MEAN"] == 50
    short = rows[r"kernel:scale(float*,\x20int)",
                 "sm-active (the kernel is too short for a sample)"]
    assert (short["SAMPLES"], short["MEAN"], short["TOTAL"]) == (0, "-", "-")
    events = session.events("counter", name="occupancy")
    assert {(event["device"], event["rank"], event["period"]) for event in events} == {(1, 0, 2e6)}
    assert all(0 < later["ts"] - earlier["ts"] for earlier, later in zip(events, events[1:]))
    assert not alerts(session, "blind")


@needs_sampling
def test_gpu_counters_that_cannot_be_had(bare_node):
    _, session = with_gpus(bare_node, 1, CUPTI_DOUBLE_COUNTERS="taken")
    refusals = {"sm__nonsense.sum": "the GH100 cannot sample sm__nonsense.sum",
                "sm__throughput.avg.pct_of_peak_sustained_elapsed": "choose fewer"}
    for words, reason in refusals.items():
        assert_one_line(bare_node.gputrace("-s", "s1", "ctl", f"count {words}", check=False),
                        1, reason)
    rank_on(session, 0, 0)
    session.ctl("count sm-active")
    (rank, text), = wait_until(lambda: alerts(session, "blind"), "the alert")
    assert rank == 0 and "another profiler" in text and not session.events("counter")
    reserved = bare_node.gputrace("counters", env={"CUPTI_DOUBLE_COUNTERS": "reserved"})
    assert "sm-active" not in reserved.stdout and "counters for root" in reserved.stderr


@needs_sampling
def test_the_parts_of_test_gpu(tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 'NVIDIA Double, 97, 5120, 1980, 351.25, 61'\n")
    smi.chmod(0o755)
    env = Gpus(tmp_path / "gpus", 1).env | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    check(device_parts.devices, **env)
    check(device_parts.counters, **env, CUPTI_DOUBLE_COUNTERS="skewed")
