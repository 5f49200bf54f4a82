"""Runs whole commands, and times them."""

import argparse
import itertools
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

Command = Sequence[str | Path]
Rows = Iterator[list[str]]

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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def fetch(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return str(reply.read().decode())


@contextmanager
def background(command: Command, stdout: int = subprocess.DEVNULL) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` until the end of the block, and kills it there."""
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=stdout, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(command: Command, ready_url: str) -> Iterator[subprocess.Popen[bytes]]:
    """As `background`, but the block starts once `ready_url` answers."""
    with background(command) as process:
        while True:
            try:
                fetch(ready_url)
                break
            except OSError:
                if process.poll() is not None:
                    raise
                time.sleep(0.05)
        yield process


@contextmanager
def simulator(args: argparse.Namespace, keys: int, *flags: str) -> Iterator[str]:
    """Gives the URL of a bucket with that many keys."""
    with background([args.logbale.with_name("simulator"), "--keys", str(keys), *flags], subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout.readline().decode().strip()


@contextmanager
def minio_server(data: Path) -> Iterator[int]:
    """Gives the port of a server with a bucket called `bucket`."""
    (data / "bucket").mkdir(parents=True, exist_ok=True)
    port, settings = free_port(), ["MINIO_ROOT_USER=dummy-key", "MINIO_ROOT_PASSWORD=dummy-secret"]
    settings += [f"MINIO_{name}=off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")]
    start: Command = ["env", *settings, "minio", "server", data, "--address", f"127.0.0.1:{port}"]
    with server(start, f"http://127.0.0.1:{port}/minio/health/cluster"):
        yield port


def parts(sets: Path, length: int) -> Iterator[bytes]:
    """The logs over and over, cut at line ends into parts of about `length` bytes."""
    for path in itertools.cycle(files(sets)):
        with path.open("rb") as log:
            while part := log.read(length) + log.readline(length):
                yield part


def write_logs(directory: Path, numbers: Iterable[int]) -> list[Path]:
    """Writes a log of about 4 kB for each number."""
    directory.mkdir(exist_ok=True)
    paths = {number: directory / f"{number}.log" for number in numbers}
    for number, path in paths.items():
        lines = (
            f"2026-01-02T03:04:{at:02}Z INFO request {number * 7919 + at} of host-{at % 7} took {at * at} ms"
            for at in range(60)
        )
        path.write_text("\n".join(["the first line", *lines, ""]))
    return list(paths.values())


def run_cases(
    parser: argparse.ArgumentParser, header: Sequence[str], *cases: Callable[[argparse.Namespace, Path], Rows]
) -> None:
    """Prints the rows of `cases`, each of which gets the flags and an empty directory."""
    parser.add_argument("--logbale", type=Path, required=True, help="the benchmarks' own programs are beside it")
    parser.add_argument("--only", default="", metavar="RE", help="run only the cases whose names match")
    args = parser.parse_args()

    def rows() -> Rows:
        for case in (case for case in cases if re.search(args.only, case.__name__)):
            with tempfile.TemporaryDirectory() as scratch:
                yield from case(args, Path(scratch))

    table(header, rows())


def files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file())


def size(directory: Path) -> int:
    # It keeps no list of the files, since a child's peak memory counts from its parent's.
    return sum(Path(parent, name).stat().st_size for parent, _, names in os.walk(directory) for name in names)


def mean(values: Iterable[float]) -> float:
    values = list(values)
    return geometric_mean(values) if values else float("nan")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
