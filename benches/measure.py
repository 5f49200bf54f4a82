"""Runs whole commands, and times them."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

Command = Sequence[str | Path]

# No benchmark may reach a cloud, or read the settings of whoever runs it.
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
}


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    output: bytes


def run(command: Command, cwd: Path, cores: int = 1, allowed: tuple[int, ...] = (0,)) -> Run:
    """Runs `command` on `cores` cores. Its output goes to a file, so that reading it takes none of its time."""
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    os.sync()
    with (cwd / "stdout").open("wb") as out, (cwd / "stderr").open("wb") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(["taskset", "-c", chosen, *command], cwd=cwd, env=ENVIRONMENT, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in allowed:
        raise RuntimeError(f"{command} exited {process.returncode}: {(cwd / 'stderr').read_text(errors='replace')}")
    with (cwd / "stdout").open("rb") as printed:
        return Run(seconds, usage.ru_maxrss * 1024, printed.read(4096))


def fastest(runs: int, command: Command, cwd: Path, output: Path, cores: int = 1) -> float:
    """The least time of several runs, each of which starts with an empty directory at `output`."""
    times = []
    for _ in range(runs):
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        times.append(run(command, cwd, cores).seconds)
    return min(times)


def files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file())


def size(directory: Path) -> int:
    return sum(path.stat().st_size for path in files(directory))


def mean(values: Iterable[float]) -> float:
    values = list(values)
    return geometric_mean(values) if values else float("nan")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
