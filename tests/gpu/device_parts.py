"""The health of devices against nvidia-smi, and their counters against known memory traffic."""

import shutil
import subprocess
from typing import Dict, List

from rig import Report, Rig, Skipped

MIB = 1 << 20
# nvidia-smi's name for each column, its unit, and how far two readings of an idle GPU may differ.
COLUMNS = {"BUSY_PCT": ("utilization.gpu", 1, 10), "MEMORY_BYTES": ("memory.used", MIB, 2),
           "CLOCK_MHZ": ("clocks.sm", 1, 30), "POWER_W": ("power.draw", 1, 15),
           "TEMP_C": ("temperature.gpu", 1, 3)}


def used_devices(rig: Rig) -> List[Dict[str, str]]:
    return [row for row in rig.table("s", "devices") if row["RANKS"] == "0"]


def devices(rig: Rig, report: Report) -> None:
    """`devices` against nvidia-smi, while a program holds a gibibyte"""
    smi = shutil.which("nvidia-smi", path=rig.env["PATH"])
    if not smi:
        raise Skipped("there is no nvidia-smi")
    job = rig.start(*rig.new_session("s", "start"), rig.program("traffic"))
    rig.ask(job, "")
    rig.until(lambda: used_devices(rig), 10)
    report.equal("devices matched to the rank", len(used_devices(rig)), 1)
    ours: Dict[str, str] = {}
    theirs: Dict[str, str] = {}

    def agrees(column: str) -> bool:
        _, unit, slack = COLUMNS[column]
        if ours[column] == "-" or theirs[column].startswith("["):
            return ours[column] == "-" and theirs[column].startswith("[")
        return abs(float(ours[column]) / unit - float(theirs[column])) <= slack

    def all_agree() -> bool:
        ours.update(used_devices(rig)[0])
        query = ",".join(["name", *(name for name, _, _ in COLUMNS.values())])
        answer = rig.run(smi, f"--id={ours['DEVICE']}", f"--query-gpu={query}",
                         "--format=csv,noheader,nounits")
        theirs.update(zip(["NAME", *COLUMNS], answer.strip().split(", ")))
        return all(map(agrees, COLUMNS))

    rig.until(all_agree, 10)
    report.equal("name", ours["NAME"], theirs["NAME"])
    for column in COLUMNS:
        report.note(agrees(column), f"{column}: {ours[column]} against {theirs[column]}")
    rig.finish(job)


def counters(rig: Rig, report: Report) -> None:
    """`count`, against a kernel whose memory traffic is known"""
    job = rig.start(*rig.new_session("s", "start"), rig.program("traffic"))
    rig.ask(job, "")
    rig.until(lambda: used_devices(rig), 10)
    order = "count dram-read-bytes sm-active every 100us"
    done = subprocess.run([rig.command, "-s", "s", "ctl", order], env=rig.env, check=False,
                          capture_output=True, text=True, timeout=rig.time_left())
    if "reserves the GPU's counters" in done.stderr:
        raise Skipped("the driver reserves the counters for root")
    report.equal("the refusal", done.stderr, "")
    rig.until(lambda: any(row["NAME"] == "sm-active" for row in rig.table("s", "counters")), 10)
    known = int(rig.ask(job, ""))
    rig.gputrace("s", "stop")
    rig.finish(job)
    rows = {row["NAME"]: row for row in rig.table("s", "counters")
            if row["SCOPE"].startswith("kernel:read_all")}
    counted = float(rows["dram-read-bytes"]["TOTAL"])
    report.note(abs(counted - known) < 0.1 * known,
                f"bytes that the kernel read: {counted:.0f} against {known}")
    report.note(40 < float(rows["sm-active"]["MEAN"]) <= 100,
                f"its SMs are active for {rows['sm-active']['MEAN']}% of the time")
    report.equal("alerts", [row["TEXT"] for row in rig.table("s", "alerts")
                            if row["KIND"] == "blind"], [])
    report.equal("events lost", rig.lost("s"), 0)
