"""Times every command and route, on inputs of several shapes and sizes that are cut from the given logs."""

import argparse
import asyncio
import gzip
import json
import shlex
import sqlite3
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

from api import TOKEN, serving
from measure import ENVIRONMENT, free_port, minio_server, parts, run, table

DELAY = 0.03
Times = dict[str, float]

# In these, SOURCE, OBJECT, ARCHIVES and OUT stand for locations.
COMMANDS = {
    "estimate": "estimate SOURCE",
    "compress": "compress SOURCE --to ARCHIVES",
    "compress, with nothing new": "compress SOURCE --to ARCHIVES",
    "ls": "ls SOURCE",
    "cat": "cat OBJECT",
    "extract": "extract SOURCE --to OUT",
    "grep, absent": "grep no-such-request --prefix SOURCE",
    "grep, common": "grep -i error --prefix SOURCE",
    "search": "search 'level: error OR s: W' --prefix SOURCE --count",
    "search --sort --limit": "search * --sort newest --limit 100",
    "search --count-by": "search * --count-by s",
    "grep --from": "grep no-such-request --from ARCHIVES",
    "export": "export * --to OUT-table",
    "verify --sha256": "verify --sha256 --prefix SOURCE",
    "verify --against": "verify --against SOURCE",
    "rebuild": "rebuild ARCHIVES --home rebuilt",
    "datasets list": "datasets list",
    "datasets show": "datasets show",
    "datasets set": "datasets set --retain 3650d",
    "datasets hold": "datasets hold",
    "datasets release": "datasets release default",
    "jobs list": "jobs list",
    "jobs show": "jobs show 1",
    "sources add": "sources add SOURCE --to ARCHIVES",
    "sources list": "sources list",
    "sources remove": "sources remove 1",
    "clean": "clean",
    "purge --mode test": "purge SOURCE",
}
ROUTES = {
    "POST /jobs, and its wait": "jobs",
    "GET /jobs": "jobs",
    "GET /datasets": "datasets",
    "GET objects": "datasets/default/objects?prefix=SOURCE",
    "GET content": "datasets/default/content?object=OBJECT",
    "GET sha256": "datasets/default/sha256?prefix=SOURCE",
    "GET search": "datasets/default/search?prefix=SOURCE&q=error&syntax=text&limit=200&histogram=true",
    "GET search, sorted": "datasets/default/search?q=*&sort=newest&limit=100",
    "GET /metrics": "/metrics",
}
LAST_COMMANDS = {
    "compress --delete-sources": "compress SOURCE --to ARCHIVES --delete-sources --quiet-for 0s --write-once"
    " --accept-recompression",
    "deletions": "deletions",
    "purge --mode delete": "purge OUT --mode delete",
}


def delaying(port: int) -> str:
    """The URL of a proxy that holds back each request to `port`, and lasts as long as this process."""

    async def connect(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection("127.0.0.1", port)
        answered = True

        async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal answered
            with closing(sink):
                while part := await source.read(1 << 20):
                    waits, answered = answered and sink is server, sink is client
                    await asyncio.sleep(DELAY if waits else 0)
                    sink.write(part)
                    await sink.drain()

        await asyncio.gather(copy(requests, server), copy(replies, client), return_exceptions=True)

    loop, own_port = asyncio.new_event_loop(), free_port()
    loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", own_port, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{own_port}"


def inflate(logbale: Path, catalog: Path, objects: int) -> None:
    """Adds objects and archives that are not there, in the same store and dataset as those that are."""
    subprocess.run([logbale.with_name("inflate"), catalog, str(objects)], check=True)
    with closing(sqlite3.connect(catalog)) as database, database:
        database.execute("UPDATE archives SET surveyed = 1 WHERE size = 1")


def call(port: int, path: str, body: object = None) -> bytes:
    url = f"http://127.0.0.1:{port}{path if path.startswith('/') else '/api/v1/' + path}"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return bytes(reply.read())


def time_everything(logbale: Path, scratch: Path, root: str, settings: list[str], catalog_objects: int) -> Times:
    """`root` has the sources under `logs`."""
    times, home = Times(), scratch / "home"
    places = {"SOURCE": "logs", "OBJECT": "logs/0/0", "ARCHIVES": "archives", "OUT": "out"}

    def spelled(text: str, escape: Callable[[str], str]) -> str:
        for name, place in places.items():
            text = text.replace(name, escape(f"{root}/{place}"))
        return text

    def run_commands(commands: dict[str, str]) -> None:
        for name, line in commands.items():
            command = ["env", f"LOGBALE_HOME={home}", *settings, str(logbale), *shlex.split(spelled(line, shlex.quote))]
            finds = line.startswith(("grep", "search"))
            times[name] = run(command, scratch, cores=2, allowed=(0, 1) if finds else (0,)).seconds
            if name == "compress" and catalog_objects:
                inflate(logbale, home / "catalog.db", catalog_objects)

    run_commands(COMMANDS)
    with serving(logbale, home, ["--allow", root, "--to", f"{root}/again"], settings) as service:
        for name, path in ROUTES.items():
            started = time.perf_counter()
            if name.startswith("POST"):
                job = json.loads(call(service.port, path, {"sources": [f"{root}/logs"], "dataset": "again"}))
                job = json.loads(call(service.port, f"jobs/{job['job_id']}/wait?timeout_seconds=300"))
                if job["status"] != "succeeded":
                    raise RuntimeError(f"the job did not succeed: {job}")
            else:
                call(service.port, spelled(path, quote))
            times[name] = time.perf_counter() - started
    run_commands(LAST_COMMANDS)
    return times


def measure(args: argparse.Namespace, scratch: Path, count: int, length: int, kind: str) -> Times:
    cuts: Iterator[bytes] = parts(args.sets, min(length, 250_000))
    for index in range(count):
        path = scratch / f"logs/{index // 1000}/{index}"
        path.parent.mkdir(parents=True, exist_ok=True)
        content = b"".join(next(cuts) for _ in range(max(length // 250_000, 1)))
        path.write_bytes(gzip.compress(content, 1) if kind == "gzip" else content)
    with ExitStack() as running:
        if kind != "distant":
            return time_everything(args.logbale, scratch, str(scratch), [], 10_000_000 if kind == "catalog" else 0)
        port = running.enter_context(minio_server(scratch / "minio"))
        upload = ["s5cmd", "--endpoint-url", f"http://127.0.0.1:{port}", "cp", f"{scratch}/logs/*", "s3://bucket/logs/"]
        subprocess.run(upload, env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)
        return time_everything(args.logbale, scratch, "s3://bucket", [f"AWS_ENDPOINT_URL={delaying(port)}"], 0)


INPUTS = {
    "tiny": (1, 4000, ""),
    "usual": (200, 250_000, ""),
    "usual x10": (2000, 250_000, ""),
    "many": (10_000, 1000, ""),
    "many x10": (100_000, 1000, ""),
    "huge": (1, 500_000_000, ""),
    "gzip": (200, 250_000, "gzip"),
    "distant": (200, 250_000, "distant"),
    "distant x10": (2000, 250_000, "distant"),
    "vast catalog": (200, 250_000, "catalog"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory of logs")
    parser.add_argument("--logbale", type=Path, required=True)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    args, columns = parser.parse_args(), []
    for name in args.inputs:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(args, Path(scratch), *INPUTS[name]))
    table(["ms", *args.inputs], ([name, *(f"{times[name] * 1000:,.0f}" for times in columns)] for name in columns[0]))


if __name__ == "__main__":
    main()
