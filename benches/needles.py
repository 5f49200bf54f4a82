"""Looks for one id in a great deal of logs, and in many archives that are far away."""

import argparse
import itertools
import random
import string
from pathlib import Path

from commands import delaying
from measure import Command, Rows, files, mean, minio_server, parts, run, run_cases
from queries import MOST_IF_RARE, RARE, absent, draw
from search import Race, fetched_share, ripgrep

LARGE_BYTES = 2_000_000_000
ARCHIVES = 1000


def cipher(number: int) -> bytes:
    """Swaps lower-case letters, so that a copy of some logs has other ids and words. Hexadecimal stays so."""
    groups, rng = (string.ascii_lowercase[:6], string.ascii_lowercase[6:]), random.Random(number)
    swapped = "".join(letter for group in groups for letter in rng.sample(group, len(group)))
    return bytes.maketrans(
        string.ascii_lowercase.encode(), swapped.encode() if number else b"".join(map(str.encode, groups))
    )


def large(args: argparse.Namespace, scratch: Path) -> Rows:
    (scratch / "logs").mkdir()
    written, copies = 0, ((cipher(number), path) for number in itertools.count() for path in files(args.sets))
    for index, (letters, path) in enumerate(copies):
        if written >= LARGE_BYTES:
            break
        text = path.read_bytes().translate(letters).removesuffix(b"\n") + b"\n"
        written += (scratch / f"logs/{index:06}").write_bytes(text)
    run(["sh", "-c", "find logs -type f | sort | xargs cat | zstd -3 -T2 -o all.zst"], scratch, cores=2)
    peak = run([args.logbale, "--home", "home", "compress", "logs"], scratch, cores=2).peak_bytes
    yield ["compress of 2 GB on two cores", f"{peak / 1e6:.0f} MB of memory", "400 MB"]
    grep: Command = [args.logbale, "--home", "home", "grep", "--no-filename", "-F", "-e"]
    race, rng, logs = Race(scratch, 1), random.Random(1), files(scratch / "logs")
    for kind in ("a rare id", "a rare address", "a rare word"):
        texts = (path.read_bytes() for path in rng.choices(logs, [path.stat().st_size for path in logs], k=50))
        needles = (needle for text in texts for needle in draw(text, rng, RARE[kind], range(1, MOST_IF_RARE + 1)))
        rare = (needle for needle in needles if race.seconds([*grep, needle])[1] <= 5 * MOST_IF_RARE)
        times = [race([*grep, needle], ripgrep("-F", "-e", needle)) for needle in itertools.islice(rare, 4)]
        ours, theirs = (mean(pair[side] for pair in times) * 1000 for side in (0, 1))
        yield [f"{kind} in 2 GB", f"{ours:.0f} ms, {theirs / ours:.1f} times as fast as zstd -dc and rg", "20 times"]
    yield ["an absent id in 2 GB", f"{fetched_share([*grep, absent(rng)], scratch):.2%} of the bytes fetched", "1%"]


def distant(args: argparse.Namespace, scratch: Path) -> Rows:
    (scratch / "logs").mkdir()
    needle = absent(random.Random(1))
    for index, part in zip(range(ARCHIVES), parts(args.sets, 100_000), strict=False):
        (scratch / f"logs/{index}").write_bytes(part + f"\nrequest {needle}\n".encode() * (index == ARCHIVES - 9))
    with minio_server(scratch / "minio") as port:
        near: Command = ["env", f"AWS_ENDPOINT_URL={delaying(port)}", args.logbale, "--home", "home"]
        run([*near, "compress", "logs", "--to", "s3://bucket/a", "--target-archive-size", "1KiB"], scratch, cores=2)
        for name, flags in (("by the catalog", []), ("with --from", ["--from", "s3://bucket/a"])):
            seconds, found = Race(scratch, 3).seconds([*near, "grep", needle, *flags], cores=2)
            if found != 1:
                raise RuntimeError(f"the id was found {found} times")
            yield [f"an id in {ARCHIVES:,} archives, 30 ms away, {name}", f"{seconds:.2f} s", "2 s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a directory of logs")
    run_cases(parser, ["Case", "Result", "Target"], large, distant)
