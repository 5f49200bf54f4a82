"""Times searches with logbale and its peers, and checks that they find the same number of results."""

import argparse
import json
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import Command, arguments, fastest, files, mean, run, size, table

LEAST_BYTES = 30e6
DRAWS = 3
RIPGREP, CLP, EXTRACT = "zstd -dc and rg", "clp-s s", "extracting everything"
# By kind of query and peer: the target, as how many times faster logbale is to be.
TARGETS = {
    ("an absent string", RIPGREP): 2,
    ("a rare token", RIPGREP): 2,
    ("a rare substring inside a token", RIPGREP): 2,
    ("a rare phrase over several values", RIPGREP): 2,
    ("an absent field value", CLP): 2,
    ("a rare field value", CLP): 2,
    ("a common field value", CLP): 1,
    ("a common substring", EXTRACT): 1,
    ("a regex with no literal", EXTRACT): 1,
}


def strings(text: bytes, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each kind of query, with a fixed string for it."""

    def draw(pattern: bytes, accept: Callable[[int], bool]) -> Iterator[str]:
        for _ in range(300):
            start = rng.randrange(len(text))
            if (found := re.search(pattern, text[start : start + 2000])) and accept(text.count(found[1])):
                yield found[1].decode()
                return

    rare: Callable[[int], bool] = lambda count: count <= 20
    token = rb"(?=\w*[a-zA-Z])(?=\w*\d)"
    for _ in range(DRAWS):
        yield "an absent string", f"{rng.getrandbits(96):024x}"
        for kind, pattern, accept in (
            ("a rare token", rb"\W" + token + rb"(\w{8,40})\W", rare),
            ("a rare substring inside a token", rb"\W" + token + rb"\w\w(\w{8})\w", rare),
            ("a rare phrase over several values", rb"\W([a-z]{3,}[ -~]{0,9}\d+[ -/:-~]{2,20}\d+[ -~]{5})", rare),
            ("a common substring", rb"([a-zA-Z]{5})", lambda count: count > len(text) / 20_000),
        ):
            yield from ((kind, string) for string in draw(pattern, accept))


def leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from leaves(member, f"{path}.{re.sub(r'([.$@])', lambda sign: chr(92) + sign[0], key)}")
    elif isinstance(value, str) and re.fullmatch(r"[a-zA-Z][\w /-]{2,60}", value, re.ASCII):
        yield path[1:], value


def field_values(text: bytes, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each kind of query, with KQL for it."""
    lines = text.splitlines()
    counts = Counter(leaf for line in lines for leaf in leaves(json.loads(line), ""))
    rare = sorted(leaf for leaf, count in counts.items() if count <= 20)
    common = sorted(leaf for leaf, count in counts.items() if count >= len(lines) / 20)
    for _ in range(DRAWS):
        yield "an absent field value", f'"{rng.choice(common)[0]}": "{rng.getrandbits(96):024x}"'
        for kind, among in (("a rare field value", rare), ("a common field value", common)):
            if among:
                yield kind, '"{}": "{}"'.format(*rng.choice(among))


def measure_set(logs: Path, scratch: Path, args: argparse.Namespace) -> Iterator[tuple[str, str, float, float]]:
    """For each query: its kind, the peer, logbale's seconds and the peer's."""
    # Each file ends in a line feed, so that ripgrep sees the same lines.
    text = b"".join(path.read_bytes().removesuffix(b"\n") + b"\n" for path in files(logs) if path.stat().st_size)
    (scratch / "all").write_bytes(text)
    logbale: Command = [args.logbale, "--home", scratch / "home"]
    run(["zstd", "-3", "--rm", "all"], scratch)
    run([*logbale, "compress", logs], scratch)
    extract = fastest(args.runs, [*logbale, "extract", logs, "--to", "out"], scratch, scratch / "out")

    def timed(ours: Command, theirs: Command) -> tuple[float, float]:
        runs = [[run(command, scratch, allowed=(0, 1)) for _ in range(args.runs)] for command in (ours, theirs)]
        if runs[0][0].lines != runs[1][0].lines:
            raise RuntimeError(f"{ours} found {runs[0][0].lines}, and {theirs} found {runs[1][0].lines}")
        return min(r.seconds for r in runs[0]), min(r.seconds for r in runs[1])

    rng = random.Random(f"{args.seed} {logs.name}")
    for kind, pattern in [*strings(text, rng), ("a regex with no literal", r"[g-k]{2}\d{2}\s")]:
        flags = [*([] if "regex" in kind else ["-F"]), "-e", pattern]
        ripgrep = ["sh", "-c", 'zstd -dc all.zst | rg -a --encoding none "$@"', "sh", *flags]
        ours, theirs = timed([*logbale, "grep", "--no-filename", *flags], ripgrep)
        yield (kind, RIPGREP, ours, theirs) if (kind, RIPGREP) in TARGETS else (kind, EXTRACT, ours, extract)
    if logs.parent.name == "json":
        run([args.clp_s, "c", "--single-file-archive", "clp", logs], scratch)
        for kind, query in field_values(text, rng):
            clp: Command = [args.clp_s, "s", "clp", query]
            try:
                run(clp, scratch)
            except RuntimeError as error:
                print(f"the peer failed, so this query is left out: {error}", file=sys.stderr)
            else:
                yield kind, CLP, *timed([*logbale, "search", query], clp)


def main() -> None:
    args, times = arguments(__doc__), defaultdict(list)
    for logs in (logs for logs in args.sets if size(logs) >= LEAST_BYTES):
        print(f"searching {logs.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            for kind, peer, ours, theirs in measure_set(logs, Path(scratch), args):
                times[kind, peer].append((ours, theirs))

    def row(kind: str, peer: str) -> list[str]:
        ours, theirs = (mean(pair[side] for pair in times[kind, peer]) * 1000 for side in (0, 1))
        figures = f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}", str(TARGETS[kind, peer])
        return [kind, str(len(times[kind, peer])), peer, *figures]

    header = ["Query", "Queries", "Peer", "logbale, ms", "Peer, ms", "Times faster", "Target"]
    table(header, (row(*key) for key in TARGETS if times[key]))


if __name__ == "__main__":
    main()
