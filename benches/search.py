"""Times searches with logbale and its peers, and checks that they find the same number of results."""

import argparse
import random
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import Command, arguments, files, mean, run, size, table
from queries import COMMON_WORD, NO_LITERAL, RARE, Fields, absent, spelled, strings

LEAST_BYTES = 30e6
RIPGREP, CLP, DUCKDB, ONE_CORE = "zstd -dc and rg", "clp-s s", "DuckDB on Parquet", "itself on one core"
COUNT_BY, TWO_CORES = "--count-by one key", "a regex with no literal, on two cores"
# By kind of query: its peer, and how many times faster logbale is to be.
TARGETS = {
    **dict.fromkeys(("an absent id", *RARE), (RIPGREP, 4.0)),
    **dict.fromkeys((COMMON_WORD, NO_LITERAL), (RIPGREP, 1.0)),
    **dict.fromkeys(("an absent field value", "a rare field value", "a common field value"), (CLP, 3.0)),
    "a comparison": (CLP, 3.0),
    COUNT_BY: (DUCKDB, 1.0),
    TWO_CORES: (ONE_CORE, 1.8),
}


@dataclass(frozen=True)
class Race:
    scratch: Path
    runs: int

    def seconds(self, command: Command, cores: int = 1) -> tuple[float, int]:
        """The least time, and how many results there were: the one number that it printed, or else its lines."""
        runs = [run(command, self.scratch, cores, allowed=(0, 1)) for _ in range(self.runs)]
        printed = (self.scratch / "stdout").read_bytes().strip() if runs[0].lines == 1 else b""
        return min(one.seconds for one in runs), int(printed) if printed.isdigit() else runs[0].lines

    def __call__(self, ours: Command, theirs: Command) -> tuple[float, float]:
        (our_seconds, our_count), (their_seconds, their_count) = self.seconds(ours), self.seconds(theirs)
        if our_count != their_count:
            raise RuntimeError(f"{ours} found {our_count}, and {theirs} found {their_count}")
        return our_seconds, their_seconds


def ripgrep(*flags: str) -> Command:
    return ["sh", "-c", 'zstd -dc all.zst | rg -a --encoding none "$@"', "sh", *flags]


def fetched_share(command: Command, scratch: Path) -> float:
    run([*command, "--explain"], scratch, allowed=(0, 1))
    [(fetched, stored)] = re.findall(r"bytes: (\d+) fetched of (\d+)", (scratch / "stderr").read_text())
    return int(fetched) / int(stored)


def measure_fields(
    logs: Path, fields: Fields, rng: random.Random, race: Race, args: argparse.Namespace
) -> Iterator[tuple[str, float, float]]:
    search: Command = [args.logbale, "--home", "home", "search"]
    run([args.clp_s, "c", "--single-file-archive", "clp", logs], race.scratch)
    for kind, query in fields.queries(rng):
        clp: Command = [args.clp_s, "s", "clp", query]
        try:
            run(clp, race.scratch)
        except RuntimeError as error:
            print(f"the peer failed, so this query is left out: {error}", file=sys.stderr)
        else:
            yield kind, *race([*search, query], clp)
    # The peer gets only the columns that are counted by, which is the most that it could ask for.
    keys = fields.keys(rng)
    columns = ", ".join(f"'{key}': 'VARCHAR'" for key in keys)
    source = f"read_json('all.zst', format = 'newline_delimited', compression = 'zstd', columns = {{{columns}}})"
    run(["duckdb", "-c", f"COPY (FROM {source}) TO 'all.parquet' (COMPRESSION zstd)"], race.scratch, cores=2)
    for key in keys:
        counts = f'SELECT count(*), "{key}" FROM \'all.parquet\' WHERE "{key}" IS NOT NULL GROUP BY 2 ORDER BY 1 DESC'
        yield COUNT_BY, *race([*search, "*", "--count-by", spelled((key,))], ["duckdb", "-jsonlines", "-c", counts])


def measure_set(logs: Path, race: Race, args: argparse.Namespace) -> Iterator[tuple[str, float, float]]:
    """For each query: its kind, logbale's seconds and the peer's."""
    # Each file ends in a line feed, so that ripgrep sees the same lines.
    text = b"".join(path.read_bytes().removesuffix(b"\n") + b"\n" for path in files(logs) if path.stat().st_size)
    (race.scratch / "all").write_bytes(text)
    run(["zstd", "-3", "--rm", "all"], race.scratch)
    run([args.logbale, "--home", "home", "compress", logs], race.scratch, cores=2)
    grep: Command = [args.logbale, "--home", "home", "grep", "--no-filename"]
    rng, regex = random.Random(f"{args.seed} {logs.name}"), r"[g-k]{2}\d{2}\s"
    for kind, pattern in [*strings(text, rng), (NO_LITERAL, regex)]:
        flags = [*["-F"] * (kind != NO_LITERAL), *["-c"] * (kind in (COMMON_WORD, NO_LITERAL)), "-e", pattern]
        yield kind, *race([*grep, *flags], ripgrep(*flags))
    two, one = (race.seconds([*grep, "-c", regex], cores)[0] for cores in (2, 1))
    yield TWO_CORES, two, one
    if logs.parent.name == "json":
        yield from measure_fields(logs, Fields(text), rng, race, args)


def main() -> None:
    args, times, shares = arguments(__doc__), defaultdict(list), []
    for logs in (logs for logs in args.sets if size(logs) >= LEAST_BYTES):
        with tempfile.TemporaryDirectory() as scratch:
            for kind, ours, theirs in measure_set(logs, Race(Path(scratch), args.runs), args):
                print(f"{logs.name}: {kind}: {ours * 1000:.0f} ms against {theirs * 1000:.0f}", file=sys.stderr)
                times[kind].append((ours, theirs))
            grep, rng = [args.logbale, "--home", "home", "grep"], random.Random(f"{args.seed} {logs.name}")
            shares += [fetched_share([*grep, absent(rng)], Path(scratch)) for _ in range(4)]

    def row(kind: str, peer: str, target: float) -> list[str]:
        ours, theirs = (mean(pair[side] for pair in times[kind]) * 1000 for side in (0, 1))
        return [
            kind,
            str(len(times[kind])),
            peer,
            f"{ours:.0f}",
            f"{theirs:.0f}",
            f"{theirs / ours:.2f}",
            f"{target:g}",
        ]

    header = ["Query", "Queries", "Peer", "logbale, ms", "Peer, ms", "Times faster", "Target"]
    table(header, (row(kind, *goal) for kind, goal in TARGETS.items() if times[kind]))
    print(
        f"\nAn absent id fetches {mean(shares):.2%} of the archives' bytes, and {max(shares):.2%} at most. Target: 1%."
    )


if __name__ == "__main__":
    main()
