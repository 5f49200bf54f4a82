"""Times listing and purging with logbale, s5cmd and rclone: against the simulator, and against MinIO."""

import argparse
import asyncio
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from measure import ENVIRONMENT, Command, Rows, Run, fetch, minio_server, run, run_cases, simulator

MILLION = 1_000_000
CAP = 3500


def counts(url: str) -> tuple[int, int]:
    """The keys that the simulator has deleted, and throttled."""
    deleted, throttled = fetch(f"{url}/stats").split()
    return int(deleted), int(throttled)


def command(args: argparse.Namespace, tool: str, url: str, deletes: bool) -> Command:
    if tool == "logbale":
        mode = "delete" if deletes else "test"
        return ["env", f"AWS_ENDPOINT_URL={url}", args.logbale, "purge", "s3://bucket/logs", "--mode", mode]
    if tool == "s5cmd":
        return ["s5cmd", "--endpoint-url", url, "rm" if deletes else "ls", "s3://bucket/logs/*"]
    remote = [
        "--s3-provider",
        "Minio",
        "--s3-env-auth",
        "--s3-endpoint",
        url,
        "--use-server-modtime",
        ":s3:bucket/logs",
    ]
    # rclone deletes one key a request, as many at once as it has checkers.
    return ["rclone", *(["delete", "--checkers", "256"] if deletes else ["lsf", "-R", "--fast-list"]), *remote]


def timed(line: Command) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        return run(["env", f"HOME={scratch}", "AWS_REGION=us-east-1", *line], Path(scratch), cores=2)


def require(found: int, wanted: int) -> None:
    if found != wanted:
        raise RuntimeError(f"expected {wanted} keys, and counted {found}")


def compared(what: str, seconds: dict[str, float], target: int) -> list[str]:
    peers = ", ".join(f"{tool} {took:.1f} s" for tool, took in seconds.items() if tool != "logbale")
    times = min(took for tool, took in seconds.items() if tool != "logbale") / seconds["logbale"]
    return [what, f"{seconds['logbale']:.1f} s", peers, f"{times:.1f} times as fast", f"{target} times"]


def simulated(args: argparse.Namespace, _: Path) -> Rows:
    for deletes, target in ((False, 4), (True, 2)):
        seconds = {}
        for tool in args.tools:
            with simulator(args, MILLION) as url:
                ran = timed(command(args, tool, url, deletes))
                require(counts(url)[0] if deletes else ran.lines, MILLION)
                seconds[tool] = ran.seconds
        yield compared(f"{'purge' if deletes else 'list'} a million keys", seconds, target)


def capped(args: argparse.Namespace, _: Path) -> Rows:
    with simulator(args, args.capped_keys, "--cap", str(CAP)) as url:
        seconds = timed(command(args, "logbale", url, deletes=True)).seconds
        deleted, throttled = counts(url)
    require(deleted, args.capped_keys)
    # The simulator lets a second's worth through at the start, which is no merit of the client's.
    result = f"{(deleted - CAP) / seconds / CAP:.0%} of the cap, {throttled / deleted:.1%} throttled"
    yield [f"purge {deleted:,} keys, capped at {CAP:,} a second", f"{seconds:.1f} s", "", result, "90%, under 5%"]


def memory(args: argparse.Namespace, _: Path) -> Rows:
    with simulator(args, 10 * MILLION) as url:
        ran = timed(command(args, "logbale", url, deletes=True))
        require(counts(url)[0], 10 * MILLION)
    yield ["purge ten million keys", f"{ran.seconds:.1f} s", "", f"{ran.peak_bytes / 1e6:.0f} MB at the peak", "150 MB"]


async def delete_singly(url: str, paths: list[str]) -> None:
    """One of the connections that share `paths`."""
    address = urlsplit(url)
    replies, requests = await asyncio.open_connection(address.hostname, address.port)
    while paths:
        requests.write(f"DELETE {paths.pop()} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        await replies.readuntil(b"\r\n\r\n")
    requests.close()


def azure(args: argparse.Namespace, _: Path) -> Rows:
    keys, seconds = 100_000, {}

    def purge(url: str, mode: str) -> Command:
        account = f"AZURE_STORAGE_CONNECTION_STRING=AccountName=account;AccountKey=ZHVtbXk=;BlobEndpoint={url}/account"
        return ["env", account, args.logbale, "purge", "az://bucket/logs", "--mode", mode]

    async def delete_all(url: str, paths: list[str]) -> None:
        await asyncio.gather(*(delete_singly(url, paths) for _ in range(100)))

    with simulator(args, keys) as url:
        seconds["logbale"] = timed(purge(url, "delete")).seconds
        require(counts(url)[0], keys)
    with simulator(args, keys) as url:
        listed = subprocess.run(purge(url, "test"), env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout
        started = time.perf_counter()
        asyncio.run(delete_all(url, listed.replace("az://", "/account/").split()))
        seconds["100 single deletes at once, with no listing,"] = time.perf_counter() - started
        require(counts(url)[0], keys)
    yield compared("purge 100,000 keys by Azure's protocol", seconds, 5)


def minio(args: argparse.Namespace, scratch: Path) -> Rows:
    keys, seconds = 100_000, {}
    files, data, template = Path(scratch, "files"), Path(scratch, "data"), Path(scratch, "template")
    files.mkdir()
    for index in range(keys):
        (files / f"{index * 0x9E3779B97F4A7C15 % 2**64:016x}.log").write_text("x")
    with minio_server(data) as port:
        url = f"http://127.0.0.1:{port}"
        timed(["s5cmd", "--endpoint-url", url, "--numworkers", "32", "cp", f"{files}/*", "s3://bucket/logs/"])
    data.rename(template)
    for tool in args.tools:
        subprocess.run(["cp", "-al", template, data], check=True)
        with minio_server(data) as port:
            url = f"http://127.0.0.1:{port}"
            seconds[tool] = timed(command(args, tool, url, deletes=True)).seconds
            require(timed(command(args, "logbale", url, deletes=False)).lines, 0)
        data.rename(Path(scratch, tool))
    yield compared("purge 100,000 keys from MinIO", seconds, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", default=("logbale", "s5cmd", "rclone"))
    parser.add_argument("--capped-keys", type=int, default=MILLION)
    run_cases(parser, ["Case", "logbale", "Peers", "Result", "Target"], simulated, capped, memory, azure, minio)


if __name__ == "__main__":
    main()
