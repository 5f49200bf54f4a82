"""Has objects arrive for ten minutes, and checks that each is archived exactly once, and that memory is flat.

One service is killed every few seconds. Another, beside it with a home of its own, is never killed, since a
process that keeps starting afresh would hide a leak.
"""

import argparse
import itertools
import json
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from api import Service, serving
from measure import ENVIRONMENT, Rows, run_cases, write_logs

ARRIVALS_A_SECOND = 20


def soak(args: argparse.Namespace, scratch: Path) -> Rows:
    logs, homes, rng = scratch / "logs", [scratch / "killed", scratch / "steady"], random.Random(1)
    names: Iterator[int] = itertools.count()
    memory: list[list[int]] = [[], []]

    def logbale(home: Path, *words: str | Path) -> str:
        return subprocess.run(
            [args.logbale, "--home", home, *words], env=ENVIRONMENT, capture_output=True, text=True, check=True
        ).stdout

    def live(services: list[Service], seconds: float) -> None:
        for _ in range(round(seconds * ARRIVALS_A_SECOND)):
            # A file appears whole, as an object in a bucket does, and under a name that sorts anywhere.
            (draft,) = write_logs(scratch / "drafts", [next(names)])
            draft.rename(logs / f"{rng.getrandbits(64):016x}.log")
            time.sleep(1 / ARRIVALS_A_SECOND)
        for samples, service in zip(memory, services):
            samples.append(service.memory("VmRSS"))

    logs.mkdir()
    for home in homes:
        logbale(
            home, "sources", "add", logs, "--scan-every=1s", "--rescan-every=20s", "--batch-age=1s", "--quiet-for=0s"
        )
    with serving(args.logbale, homes[1]) as steady:
        end = time.monotonic() + args.seconds
        while time.monotonic() < end:
            with serving(args.logbale, homes[0]) as doomed:
                live([doomed, steady], rng.uniform(0.5, 5))
        objects = next(names)
        with serving(args.logbale, homes[0]):
            while any(json.loads(logbale(home, "datasets", "list", "--json"))["objects"] < objects for home in homes):
                time.sleep(1)
    for home, samples in zip(homes, memory):
        logbale(home, "clean")
        logbale(home, "verify", "--against", logs)
        # A new catalog, from the archives alone, shows any that is a second copy or a leftover.
        rebuilt = json.loads(logbale(scratch / f"{home.name}-again", "rebuild", home / "archives", "--json"))
        lines = int(logbale(scratch / f"{home.name}-again", "grep", "--count", "first line"))
        if (rebuilt["objects_added"], rebuilt["archives_unneeded"], lines) != (objects, 0, objects):
            raise RuntimeError(f"{home.name} does not have each of {objects} objects once: {rebuilt}, {lines} lines")
        fifths = (samples[len(samples) * fifth // 5 : len(samples) * (fifth + 1) // 5] for fifth in range(5))
        kills = len(samples) if home == homes[0] else 0
        yield [str(kills), f"{objects:,}, each once", ", ".join(f"{median(part) / 1e6:.0f}" for part in fifths)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    run_cases(parser, ["Kills", "Objects archived", "Resident MB in each fifth of the time"], soak)


if __name__ == "__main__":
    main()
