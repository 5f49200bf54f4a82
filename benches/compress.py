"""Compresses and extracts sets of logs with logbale and its peers, side by side, and checks each round trip."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from math import isnan, nan
from pathlib import Path

from chart import draw
from measure import Command, arguments, fastest, mean, size, table

# A second core is to pay off from this much input on.
PARALLEL_MEGABYTES = 8


@dataclass(frozen=True)
class Result:
    ratio: float
    compress: float
    """In MB of logs a second, as `extract` is."""
    extract: float


@dataclass(frozen=True)
class LogSet:
    name: str
    megabytes: float
    is_json: bool
    results: dict[str, Result]
    two_core_gain: float


def measure_set(logs: Path, scratch: Path, args: argparse.Namespace) -> LogSet:
    stored, restored, raw = scratch / "stored", scratch / "restored", size(logs)

    def measure(compress: Command, extract: Command, archives: Path, runs: int, exact: Path | None) -> Result:
        compress_seconds = fastest(runs, compress, scratch, stored)
        try:
            extract_seconds = fastest(runs, extract, scratch, restored)
        except RuntimeError as error:
            if exact:
                raise
            print(f"the peer cannot extract {logs.name}: {error}", file=sys.stderr)
            extract_seconds = nan
        if exact:
            subprocess.run(["diff", "-rq", logs, exact], check=True)
        return Result(raw / size(archives), raw / 1e6 / compress_seconds, raw / 1e6 / extract_seconds)

    results = {}
    logbale: Command = [args.logbale, "--home", stored]
    for level in args.levels:
        compress: Command = [*logbale, "compress", logs, f"--level={level}"]
        extract: Command = [*logbale, "extract", logs, "--to", restored]
        results[f"level {level}"] = measure(
            compress, extract, stored / "archives", args.runs if level < 10 else 1, restored
        )
    one, two = (fastest(args.runs, [*logbale, "compress", logs], scratch, stored, cores) for cores in (1, 2))

    for name, program, runs in (("xz -6", "xz -6 -T1", 1), ("zstd -3", "zstd -3 -T1", args.runs)):
        tar: Command = ["tar", "--use-compress-program", program, "--file", stored / "tar"]
        create: Command = [*tar, "--create", "--sort=name", "-C", logs, "."]
        results[name] = measure(create, [*tar, "--extract", "-C", restored], stored, runs, restored)
    is_json = logs.parent.name == "json"
    if is_json:
        # clp-s does not give back the same bytes, so there is nothing to compare.
        clp_compress: Command = [args.clp_s, "c", "--single-file-archive", stored, logs]
        results["clp-s"] = measure(
            clp_compress, [args.clp_s, "x", "--ordered", stored, restored], stored, args.runs, None
        )
    return LogSet(logs.name, raw / 1e6, is_json, results, one / two)


def print_sets(sets: list[LogSet], tools: list[str]) -> None:
    def cell(result: Result | None) -> str:
        return f"{result.ratio:.1f} ({result.compress:.0f}, {result.extract:.0f})" if result else ""

    print("Each cell is: ratio (compress MB/s, extract MB/s).")
    rows = (
        [s.name, f"{s.megabytes:.0f}", *(cell(s.results.get(t)) for t in tools), f"{s.two_core_gain:.2f}"] for s in sets
    )
    table(["Set", "MB", *tools, "2 cores"], rows)


def print_targets(sets: list[LogSet]) -> None:
    ratio: Callable[[Result], float] = lambda result: result.ratio
    compress: Callable[[Result], float] = lambda result: result.compress
    extract: Callable[[Result], float] = lambda result: result.extract
    text = [s for s in sets if not s.is_json]
    targets = [
        ("level 3", "clp-s", "smaller than", ratio, sets, "2"),
        ("level 3", "xz -6", "smaller than", ratio, sets, "2"),
        ("level 3", "clp-s", "compresses faster than", compress, sets, "2"),
        ("level 3", "xz -6", "compresses text faster than", compress, text, "20"),
        ("level 3", "clp-s", "extracts faster than", extract, sets, "2.5"),
        ("level 19", "clp-s", "smaller than", ratio, sets, "2.4"),
        ("level 19", "xz -6", "smaller than", ratio, sets, "2.4"),
        ("level 19", "xz -6", "compresses faster than", compress, sets, "1"),
        ("level 1", "xz -6", "smaller than", ratio, sets, "1"),
        ("level 1", "level 3", "compresses faster than", compress, sets, "1.5"),
    ]
    rows = []
    for ours, peer, what, figure, among, target in targets:
        gains = {
            s.name: figure(s.results[ours]) / figure(s.results[peer]) for s in among if {ours, peer} <= s.results.keys()
        }
        gains = {name: gain for name, gain in gains.items() if not isnan(gain)}
        if gains:
            figures = [mean(gains.values()), min(gains.values())]
            rows.append([f"{ours} {what} {peer}", target, *(f"{figure:.2f}" for figure in figures)])
    two = [s.two_core_gain for s in sets if s.megabytes >= PARALLEL_MEGABYTES]
    rows.append(["two cores compress faster than one", "1.8", f"{mean(two):.2f}", f"{min(two, default=nan):.2f}"])
    table(["Times", "Target", "All sets", "Worst set"], rows)


def main() -> None:
    args, sets = arguments(__doc__), []
    with tempfile.TemporaryDirectory() as scratch:
        for logs in args.sets:
            print(f"measuring {logs.name}", file=sys.stderr)
            sets.append(measure_set(logs, Path(scratch), args))
    tools = [*(f"level {level}" for level in args.levels), "clp-s", "xz -6", "zstd -3"]
    print_sets(sets, tools)
    print_targets(sets)

    def point(among: list[LogSet], tool: str) -> tuple[float, float]:
        return mean(s.results[tool].compress for s in among), mean(s.results[tool].ratio for s in among)

    groups = {"JSON logs": [s for s in sets if s.is_json], "Text logs": [s for s in sets if not s.is_json]}
    panels = {
        title: {t: point(among, t) for t in tools if t in among[0].results} for title, among in groups.items() if among
    }
    rows = (
        [title, *(f"{p[t][1]:.1f} ({p[t][0]:.0f})" if t in p else "" for t in tools)] for title, p in panels.items()
    )
    table(["Mean ratio (MB/s)", *tools], rows)
    if args.chart:
        args.chart.write_text(draw(panels))


if __name__ == "__main__":
    main()
