"""Measures memory, the gain of a second core and the time to resume, on inputs made from the given logs."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import ENVIRONMENT, Command, parts, run, size, table


def write_one(directory: Path, chunks: Iterator[bytes], length: float) -> None:
    with (directory / "object").open("wb") as out:
        while out.tell() < length:
            out.write(next(chunks))


def write_many(directory: Path, chunks: Iterator[bytes], count: int) -> None:
    for index, chunk in zip(range(count), chunks, strict=False):
        path = directory / f"{index // 1000:04}" / f"{index:07}.log"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(chunk)


def seconds_to_resume(compress: Command, home: Path) -> float:
    """Kills a job once it has published an archive, and times the same command until it writes to another."""

    def run_until(pattern: str) -> float:
        known, started = set(home.glob(pattern)), time.perf_counter()
        with subprocess.Popen(compress, cwd=home.parent, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as process:
            while set(home.glob(pattern)) <= known and process.poll() is None:
                time.sleep(0.01)
            process.kill()
        return time.perf_counter() - started

    shutil.rmtree(home)
    run_until("archives/*/*.ok")
    return run_until("archives/*/*")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory of logs")
    parser.add_argument("--logbale", type=Path, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the inputs to measure")
    args = parser.parse_args()
    noise = iter(lambda: os.urandom(1 << 20), b"")
    inputs = {
        "one object of 10 GB": lambda logs: write_one(logs, parts(args.sets, 1 << 20), 10e9),
        "1,000,000 objects": lambda logs: write_many(logs, parts(args.sets, 500), 1_000_000),
        "20,000 objects": lambda logs: write_many(logs, parts(args.sets, 10_000), 20_000),
        "1 GB of random bytes": lambda logs: write_one(logs, noise, 1e9),
    }

    def measure(name: str) -> list[str]:
        with tempfile.TemporaryDirectory() as directory:
            scratch = Path(directory)
            logs, home = scratch / "logs", scratch / "home"
            logs.mkdir()
            inputs[name](logs)
            compress: Command = [args.logbale, "--home", home, "compress", logs]
            one = run(compress, scratch)
            shutil.rmtree(home)
            two = run(compress, scratch, cores=2)
            raw, stored = size(logs), size(home / "archives")
            extract = run([args.logbale, "--home", home, "extract", logs, "--to", scratch / "out"], scratch, cores=2)
            subprocess.run(["diff", "-rq", logs, scratch / "out"], check=True)
            resume = f"{seconds_to_resume(compress, home):.2f} s" if len(list(home.glob("archives/*/*.ok"))) > 9 else ""
        speeds = (
            f"{raw / 1e6 / one.seconds:.0f}",
            f"{one.seconds / two.seconds:.2f}",
            f"{raw / 1e6 / extract.seconds:.0f}",
        )
        peaks = ", ".join(f"{measured.peak_bytes / 1e6:.0f}" for measured in (one, two, extract))
        return [name, f"{raw / 1e6:.0f}", f"{100 * stored / raw:.4f}%", *speeds, peaks, resume]

    header = ["Input", "MB", "Stored", "MB/s, 1 core", "Gain of 2 cores", "Extract MB/s, 2 cores"]
    table(
        [*header, "Peak MB: 1 core, 2 cores, extract", "Resumes in"],
        (measure(name) for name in inputs if re.search(args.only, name)),
    )


if __name__ == "__main__":
    main()
