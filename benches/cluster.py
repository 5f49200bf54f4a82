"""Sets the embedded runner against Temporal's development server, and one worker against two."""

import argparse
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from measure import ENVIRONMENT, Command, Rows, background, free_port, run, run_cases, size

TASKS = 10_000
# The logs are archived this many times over, so that a run's start and end weigh little.
COPIES = 5


def until_succeeds(command: Command) -> None:
    while subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=False).returncode:
        time.sleep(0.2)


@contextmanager
def temporal(scratch: Path) -> Iterator[str]:
    port = free_port()
    program: Command = ["env", "TEMPORAL_VERSION_CHECK_DISABLED=1", f"HOME={scratch}", "temporal"]
    start = f"server start-dev --ip 127.0.0.1 --port {port} --headless --dynamic-config-value frontend.enableServerVersionCheck=false"
    with background([*program, *start.split(), "-f", scratch / "temporal.db"]):
        until_succeeds(
            [*program, "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
        )
        yield f"temporal://127.0.0.1:{port}"


@contextmanager
def postgres(scratch: Path) -> Iterator[str]:
    data, port = scratch / "postgres", free_port()
    data.mkdir()
    # PostgreSQL does not run as root.
    user = ["setpriv", "--reuid=65534"] if os.geteuid() == 0 else []
    if user:
        scratch.chmod(0o755)
        os.chown(data, 65534, -1)
    run([*user, "initdb", "-D", data, "-U", "logbale", "-A", "trust"], scratch)
    with background([*user, "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", data]):
        until_succeeds(["pg_isready", "-h", "127.0.0.1", "-p", str(port), "-U", "logbale"])
        yield f"postgres://logbale@127.0.0.1:{port}/postgres"


def idle_tasks(args: argparse.Namespace, scratch: Path) -> Rows:
    def rate(name: str, *flags: str) -> int:
        run([args.logbale.with_name("runners"), scratch / name, "--tasks", str(TASKS), *flags], scratch, cores=2)
        return int((scratch / "stdout").read_text())

    embedded = rate("embedded.db")
    with temporal(scratch) as address:
        remote = rate("remote.db", "--temporal", address)
    yield [
        "tasks that do nothing, a second",
        f"embedded {embedded}, Temporal {remote}",
        f"{embedded / remote:.1f}",
        "10",
    ]


def workers(args: argparse.Namespace, scratch: Path) -> Rows:
    logs, speeds = scratch / "logs", []
    logs.mkdir()
    for copy in range(COPIES):
        subprocess.run(["cp", "-r", args.sets, logs / str(copy)], check=True)
    with temporal(scratch) as address, postgres(scratch) as url, ExitStack() as running:
        settings = [f"LOGBALE_DATABASE_URL={url}", f"LOGBALE_RUNNER={address}", "LOGBALE_SHARED_FILES=true"]
        logbale: Command = ["env", *settings, args.logbale, "--home", scratch / "home"]
        for core in sorted(os.sched_getaffinity(0))[:2]:
            running.enter_context(background(["taskset", "-c", str(core), *logbale, "worker", "--threads", "1"]))
            time.sleep(2)
            compress = ["compress", "logs", "--dataset", f"run{core}", "--target-archive-size", "64MiB"]
            speeds.append(size(logs) / 1e6 / run([*logbale, *compress], scratch, cores=2).seconds)
    yield [
        "real tasks, MB/s",
        f"two one-thread workers {speeds[1]:.0f}, one {speeds[0]:.0f}",
        f"{speeds[1] / speeds[0]:.2f}",
        "1.7",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory of logs")
    run_cases(parser, ["Case", "Result", "Times", "Target"], idle_tasks, workers)


if __name__ == "__main__":
    main()
