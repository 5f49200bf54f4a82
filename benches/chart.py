"""Draws ratio against speed as SVG."""

from math import ceil, log10

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 420, 320, 50, 35, 275
OURS, PEERS = "#0b6bcb", "#6b7280"


def text(x: float, y: float, words: object, colour: str = "#1f2937", anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" text-anchor="{anchor}">{words}</text>'


def panel(title: str, points: dict[str, tuple[float, float]]) -> str:
    """Each point is a speed in MB/s, and a ratio."""
    top_ratio = ceil(max(ratio for _, ratio in points.values()) / 20 + 0.2) * 20

    def place(speed: float, ratio: float) -> tuple[float, float]:
        return LEFT + log10(max(speed, 1)) / 3.2 * (WIDTH - LEFT - 10), BOTTOM - ratio / top_ratio * (BOTTOM - TOP)

    parts = [text(WIDTH / 2, 20, f"{title}: compression ratio"), text(WIDTH / 2, HEIGHT - 8, "MB/s on one core")]
    for ratio in range(0, top_ratio + 1, 20):
        _, y = place(1, ratio)
        parts += [
            f'<path d="M{LEFT} {y:.0f}H{WIDTH - 10}" stroke="#e5e7eb"/>',
            text(LEFT - 8, y + 4, ratio, anchor="end"),
        ]
    for speed in (1, 10, 100, 1000):
        x, _ = place(speed, 0)
        parts += [f'<path d="M{x:.0f} {TOP}V{BOTTOM}" stroke="#e5e7eb"/>', text(x, BOTTOM + 16, speed)]
    for index, (name, point) in enumerate(points.items()):
        x, y = place(*point)
        colour, label = (OURS, f"logbale {name.split()[1]}") if name.startswith("level") else (PEERS, name)
        where = (x + 8, y + 10 - 6 * index, "start") if colour == OURS and index < 2 else (x, y - 9, "middle")
        parts += [
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="{colour}"/>',
            text(*where[:2], label, colour, where[2]),
        ]
    return "\n".join(parts)


def draw(panels: dict[str, dict[str, tuple[float, float]]]) -> str:
    groups = "".join(
        f'<g transform="translate({i * WIDTH})">\n{panel(*item)}\n</g>\n' for i, item in enumerate(panels.items())
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH * len(panels)}" height="{HEIGHT}" '
        f'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n{groups}</svg>\n'
    )
