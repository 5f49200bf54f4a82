"""Runs whole commands, and times them."""

import argparse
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


def arguments(description: str | None) -> argparse.Namespace:
    """The flags that `task bench` passes to each benchmark. `sets` becomes the list of the sets' directories."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", type=Path, help="a directory with json/SET/ and text/SET/ in it")
    parser.add_argument("--logbale", type=Path, required=True)
    parser.add_argument("--clp-s", type=Path, required=True)
    parser.add_argument("--levels", type=int, nargs="+", default=(1, 3, 9, 19))
    parser.add_argument("--runs", type=int, default=3, help="how often each quick command runs")
    parser.add_argument("--seed", type=int, default=1, help="what the queries are drawn by")
    parser.add_argument("--chart", type=Path, help="where to write an SVG chart of ratio against speed")
    args = parser.parse_args()
    args.sets = sorted(path for kind in ("json", "text") for path in args.sets.resolve().glob(f"{kind}/*/"))
    if not args.sets:
        parser.error("the directory has no json/SET/ or text/SET/")
    return args


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    lines: int


def run(command: Command, cwd: Path, cores: int = 1, allowed: tuple[int, ...] = (0,)) -> Run:
    """Runs `command` on `cores` cores. Its output goes to a file, so that reading it takes none of its time."""
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    os.sync()
    with (cwd / "stdout").open("wb") as out, (cwd / "stderr").open("wb") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            ["taskset", "-c", chosen, *command], cwd=cwd, env=ENVIRONMENT, stdout=out, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in allowed:
        raise RuntimeError(f"{command} exited {process.returncode}: {(cwd / 'stderr').read_text(errors='replace')}")
    with (cwd / "stdout").open("rb") as printed:
        return Run(seconds, usage.ru_maxrss * 1024, sum(1 for _ in printed))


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
