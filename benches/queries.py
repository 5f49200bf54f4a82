"""Draws queries from logs by seed."""

import json
import random
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator

DRAWS = 3
MOST_IF_RARE = 20
TOKEN = rb"(?=\w*[a-zA-Z])(?=\w*\d)"
RARE = {
    "a rare id": rb"\W" + TOKEN + rb"(\w{8,40})\W",
    "a rare address": rb"[^\w.](\d{1,3}(?:\.\d{1,3}){3})[^\w.]",
    "a rare word": rb"\W([a-zA-Z]{5,40})\W",
    "a rare part of an id": rb"\W" + TOKEN + rb"\w\w(\w{8})\w",
    "a rare phrase": rb"\W([a-z]{3,}[ -~]{0,9}\d+[ -/:-~]{2,20}\d+[ -~]{5})",
}
COMMON_WORD, NO_LITERAL = "a common word, counted", "a regex with no literal, counted"


def absent(rng: random.Random) -> str:
    """An id in one of two common spellings."""
    made = uuid.UUID(int=rng.getrandbits(128))
    return rng.choice((made.hex, str(made)))


def draw(text: bytes, rng: random.Random, pattern: bytes, counts: range) -> Iterator[str]:
    """One string that matches `pattern` and occurs that often, if it finds any."""
    tried = set[bytes]()
    for _ in range(2000):
        start = rng.randrange(len(text))
        if (found := re.search(pattern, text[start : start + 2000])) and found[1] not in tried and len(tried) < 40:
            tried.add(found[1])
            # Most strings are common in their own neighbourhood, which is quick to count.
            near = text.count(found[1], max(start - 500_000, 0), start + 500_000)
            if near < counts.stop and text.count(found[1]) in counts:
                yield found[1].decode()
                return
            tried -= {found[1]} if near >= counts.stop else set()


def strings(text: bytes, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each kind of query, with a fixed string for it."""
    for _ in range(DRAWS):
        yield "an absent id", absent(rng)
        for kind, pattern in RARE.items():
            yield from ((kind, string) for string in draw(text, rng, pattern, range(1, MOST_IF_RARE + 1)))
        common = draw(text, rng, rb"\W([a-zA-Z]{4,12})\W", range(len(text) // 20_000, len(text)))
        yield from ((COMMON_WORD, string) for string in common)


def leaves(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from leaves(member, (*path, key))
    else:
        yield path, value


def spelled(path: tuple[str, ...]) -> str:
    return ".".join(re.sub(r"([.$@])", r"\\\1", key) for key in path)


class Fields:
    """The values of a set of JSON lines."""

    def __init__(self, text: bytes) -> None:
        lines, self.numbers = text.splitlines(), defaultdict[tuple[str, ...], list[int]](list)
        self.strings = Counter[tuple[tuple[str, ...], str]]()
        for path, value in (leaf for line in lines for leaf in leaves(json.loads(line))):
            if isinstance(value, str) and re.fullmatch(r"[a-zA-Z][\w /-]{2,60}", value, re.ASCII):
                self.strings[path, value] += 1
            elif type(value) is int:
                self.numbers[path].append(value)
        self.common = sorted(leaf for leaf, count in self.strings.items() if count >= len(lines) / 20)
        self.measures = sorted(path for path, all_ in self.numbers.items() if len(all_) >= len(lines) / 20)

    def queries(self, rng: random.Random) -> Iterator[tuple[str, str]]:
        """Each kind of query, with KQL for it."""
        rare = sorted(leaf for leaf, count in self.strings.items() if count <= MOST_IF_RARE)
        for _ in range(DRAWS):
            yield "an absent field value", f'"{spelled(rng.choice(self.common)[0])}": "{absent(rng)}"'
            for kind, among in (("a rare field value", rare), ("a common field value", self.common)):
                for path, value in rng.sample(among, min(len(among), 1)):
                    yield kind, f'"{spelled(path)}": "{value}"'
            for path in rng.sample(self.measures, min(len(self.measures), 1)):
                numbers = sorted(self.numbers[path])
                yield "a comparison", f'"{spelled(path)}" > {numbers[len(numbers) * 99 // 100]}'

    def keys(self, rng: random.Random) -> list[str]:
        """Keys to count by, which are not nested."""
        keys = sorted({path[0] for path, _ in self.common if len(path) == 1})
        return rng.sample(keys, min(len(keys), DRAWS))
