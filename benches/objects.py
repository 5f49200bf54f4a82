"""Measures what very many tiny objects cost, with keys like those of audit logs and content from the given logs."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from api import serving
from cluster import postgres
from commands import call
from measure import Command, Rows, parts, run, run_cases, size, write_logs

KEY_LENGTH = 130


def write_objects(sets: Path, logs: Path, count: int, joined: int = 1) -> None:
    """Writes `count` parts of about 1 kB, so many to a file. Each path has random digits up to a key's length."""
    cuts, digits = parts(sets, 800), random.Random(1)
    for index in range(count // joined):
        stem = f"{logs}/us-east-1/2026/{index // 400:04}/123456789012_CloudTrail_us-east-1_{index:08}Z_"
        path = Path(f"{stem}{digits.randbytes(8).hex():x<{max(KEY_LENGTH - len(stem) - 4, 16)}}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(next(cuts) for _ in range(joined)))


def logbale(args: argparse.Namespace, home: Path, *words: str | Path) -> Command:
    return [args.logbale, "--home", home, *words]


def catalog_grep_and_extract(args: argparse.Namespace, scratch: Path) -> Rows:
    for name, joined in ("many", 1), ("few", 500):
        write_objects(args.sets, scratch / name, 100_000, joined)
        run(logbale(args, scratch / f"{name}-home", "compress", scratch / name), scratch, cores=2)
    stored = (scratch / "many-home/catalog.db").stat().st_size
    yield ["catalog bytes for each of 100,000 objects", f"{stored / 100_000:,.0f}", "100"]

    def grep(name: str, by_prefix: bool) -> float:
        prefix = ["--prefix", str(scratch / name)] if by_prefix else []
        command = logbale(args, scratch / f"{name}-home", "grep", "no-such-request", *prefix)
        return min(run(command, scratch, cores=2, allowed=(1,)).seconds for _ in range(5))

    for by_prefix in False, True:
        many, few = grep("many", by_prefix), grep("few", by_prefix)
        what = f"`grep{' --prefix' if by_prefix else ''}` for an absent string in them"
        yield [what, f"{many * 1000:.0f} ms", f"twice that in 200 objects, {few * 1000:.0f} ms"]

    subprocess.run(["tar", "-cf", "many.tar", "many"], cwd=scratch, check=True)
    own = logbale(args, scratch / "many-home", "extract", scratch / "many", "--to", scratch / "out")
    peer = ["sh", "-c", "mkdir untarred && tar -xf many.tar -C untarred && sync"]
    extracted, untarred = (run(command, scratch, cores=2).seconds for command in (own, peer))
    subprocess.run(["diff", "-rq", scratch / "many", scratch / "out"], check=True)
    yield ["`extract` of them", f"{extracted:.1f} s", f"`tar -x` and `sync`, {untarred:.1f} s"]


def tiny_beside_large(args: argparse.Namespace, scratch: Path) -> Rows:
    write_objects(args.sets, scratch / "large", 200_000)
    # Or the catalog's first sync would wait for all of those files.
    os.sync()
    yield ["a tiny job beside one of 200,000 objects, through the API", time_tiny_jobs(args, scratch, []), "0.5 s"]
    shutil.rmtree(scratch / "home")
    with postgres(scratch) as url:
        yield ["the same on PostgreSQL", time_tiny_jobs(args, scratch, [f"LOGBALE_DATABASE_URL={url}"]), "0.5 s"]


def time_tiny_jobs(args: argparse.Namespace, scratch: Path, settings: Command) -> str:
    with serving(args.logbale, scratch / "home", ["--allow", str(scratch)], settings) as service:

        def submit(source: Path, dataset: str) -> int:
            return int(json.loads(call(service.port, "jobs", {"sources": [str(source)], "dataset": dataset}))["job_id"])

        def status(job: int, patience: int) -> str:
            return str(json.loads(call(service.port, f"jobs/{job}/wait?timeout_seconds={patience}"))["status"])

        large, times = submit(scratch / "large", "large"), list[float]()
        while status(large, 0) in ("pending", "running"):
            [log], started = write_logs(scratch / "tiny", [len(times)]), time.perf_counter()
            if status(submit(log, "tiny"), 300) != "succeeded":
                raise RuntimeError("a tiny job did not succeed")
            times.append(time.perf_counter() - started)
    return f"median {statistics.median(times):.2f} s, worst {max(times):.2f} s"


def million(args: argparse.Namespace, scratch: Path) -> Rows:
    """A machine may not keep so many files in its cache, so the time that it takes only to read them is given too."""
    write_objects(args.sets, scratch / "logs", 1_000_000)
    seconds = run(logbale(args, scratch / "home", "compress", scratch / "logs"), scratch, cores=2).seconds
    reading = run(["sh", "-c", "tar -cf - logs | wc -c"], scratch, cores=2).seconds
    megabytes = size(scratch / "logs") / 1e6
    own, peer = megabytes / seconds, megabytes / reading
    yield ["a job of a million objects", f"{own:.0f} MB/s, where `tar -c` reads {peer:.0f} MB/s", "48 MB/s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory of logs")
    run_cases(parser, ["Measure", "Measured", "Target"], catalog_grep_and_extract, tiny_beside_large, million)
