"""Times the service: small jobs, planning a large one, a large catalog, and doing nothing."""

import argparse
import asyncio
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from api import Client, Service, serving
from measure import Rows, run_cases, simulator, write_logs

MILLION = 1_000_000
SUBMITTERS = 16


async def run_job(client: Client, source: Path) -> float:
    started = time.perf_counter()
    job = await client.call("jobs", {"sources": [str(source)]})
    if (job := await client.call(f"jobs/{job['job_id']}/wait"))["objects_archived"] != 1:
        raise RuntimeError(f"the job did not archive its object: {job}")
    return time.perf_counter() - started


async def one_by_one(service: Service, sources: list[Path]) -> list[float]:
    async with Client(service) as client:
        return [await run_job(client, source) for source in sources]


async def all_at_once(service: Service, sources: list[Path]) -> None:
    async def submit(pending: Iterator[Path]) -> None:
        async with Client(service) as client:
            for source in pending:
                await client.call("jobs", {"sources": [str(source)]})

    pending = iter(sources)
    await asyncio.gather(*(submit(pending) for _ in range(SUBMITTERS)))
    async with Client(service) as client:
        for status in ("pending", "running"):
            while jobs := (await client.call(f"jobs?status={status}&limit=1"))["items"]:
                await client.call(f"jobs/{jobs[0]['job_id']}/wait")


def small_jobs(args: argparse.Namespace, scratch: Path) -> Rows:
    sources = write_logs(scratch / "logs", range(10_200))
    with serving(args.logbale, scratch / "home", ["--allow", scratch / "logs"]) as service:
        took = median(asyncio.run(one_by_one(service, sources[:200])))
        yield ["a one-object job, from submit to succeeded, at the median", f"{took * 1000:.1f} ms", "50 ms"]
        started = time.perf_counter()
        asyncio.run(all_at_once(service, sources[200:]))
        took = time.perf_counter() - started
    with closing(sqlite3.connect(scratch / "home/catalog.db")) as catalog:
        if catalog.execute("SELECT SUM(objects_archived) FROM jobs").fetchone() != (len(sources),):
            raise RuntimeError("some jobs did not archive their object")
    yield ["10,000 such jobs", f"{10_000 / took:.0f} a second", "300"]


def planning(args: argparse.Namespace, scratch: Path) -> Rows:
    async def submit(service: Service) -> None:
        async with Client(service) as client:
            await client.call("jobs", {"sources": ["s3://bucket/logs"]})

    with (
        simulator(args, MILLION) as url,
        serving(args.logbale, scratch, ["--allow", "s3://bucket"], [f"AWS_ENDPOINT_URL={url}"]) as service,
        closing(sqlite3.connect(scratch / "catalog.db")) as catalog,
    ):
        times = [time.perf_counter()]
        asyncio.run(submit(service))
        for reached in ("listed = 1", "status <> 'pending'"):
            while not catalog.execute(f"SELECT 1 FROM jobs WHERE {reached}").fetchall():
                time.sleep(0.01)
            times.append(time.perf_counter())
        yield ["listing a million objects from the simulator into the catalog", f"{times[1] - times[0]:.1f} s", ""]
        result = f"{times[2] - times[1]:.1f} s, {service.memory('VmHWM') / 1e6:.0f} MB"
        yield ["planning and submitting them, and the peak memory of both", result, "10 s, 200 MB"]


def large_catalog(args: argparse.Namespace, scratch: Path) -> Rows:
    async def slowest(service: Service, path: str) -> float:
        async with Client(service) as client:
            times = [time.perf_counter()]
            for _ in range(20):
                await client.call(path)
                times.append(time.perf_counter())
        return max(later - earlier for earlier, later in pairwise(times))

    with serving(args.logbale, scratch / "home", ["--allow", scratch / "logs"]) as service:
        asyncio.run(one_by_one(service, write_logs(scratch / "logs", range(1))))
    with closing(sqlite3.connect(scratch / "home/catalog.db")) as catalog, catalog:
        columns = "request_digest, config, dataset, status, listed, created_ms, finished_ms"
        catalog.execute(
            f"""WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {MILLION})
            INSERT INTO jobs (id, request_key, {columns}) SELECT i, 'copy ' || i, {columns} FROM n, jobs"""
        )
    with serving(args.logbale, scratch / "home") as service:
        paths = ("jobs", "jobs?cursor=1000", "jobs?status=failed", "jobs/500000")
        took = max(asyncio.run(slowest(service, path)) for path in paths)
        yield ["listing or showing jobs among a million, at the worst", f"{took * 1000:.1f} ms", "20 ms"]
        time.sleep(15)
        before = service.cpu_seconds()
        time.sleep(30)
        yield ["idle, with that catalog", f"{(service.cpu_seconds() - before) / 30:.2%} of a core", "1%"]


def main() -> None:
    run_cases(
        argparse.ArgumentParser(description=__doc__), ["Case", "Result", "Target"], small_jobs, planning, large_catalog
    )


if __name__ == "__main__":
    main()
