"""Draws rates as a bar chart."""

from collections.abc import Mapping, Sequence

COLOURS = ["#1f6feb", "#8c959f", "#d4a72c"]
WIDTH, LEFT, TOP, BAR, GAP = 640, 90, 56, 12, 10


def bars(title: str, series: Sequence[str], groups: Mapping[str, Sequence[float]]) -> str:
    """An SVG picture with one group of bars for each name. A group may lack the last series."""
    scale = (WIDTH - LEFT - 20) / max(max(rates) for rates in groups.values())
    parts, top = [f'<text x="{LEFT}" y="20" font-weight="bold">{title}</text>'], TOP
    for index, (name, colour) in enumerate(zip(series, COLOURS, strict=False)):
        left = LEFT + 170 * index
        parts.append(f'<rect x="{left}" y="32" width="10" height="10" fill="{colour}"/>')
        parts.append(f'<text x="{left + 14}" y="41">{name}</text>')
    for name, rates in groups.items():
        parts.append(f'<text x="{LEFT - 8}" y="{top + BAR}" text-anchor="end">{name}</text>')
        for rate, colour in zip(rates, COLOURS, strict=False):
            size = f'width="{rate * scale:.0f}" height="{BAR - 1}"'
            parts.append(f'<rect x="{LEFT}" y="{top}" {size} fill="{colour}"/>')
            top += BAR
        top += GAP
    for tick in range(int((WIDTH - LEFT - 20) / scale) + 1):
        left = LEFT + round(tick * scale)
        parts.append(f'<path d="M{left} {TOP - 4}V{top}" stroke="#57606a" stroke-opacity="0.4"/>')
        parts.append(f'<text x="{left}" y="{top + 14}" text-anchor="middle">{tick}</text>')
    canvas = f'width="{WIDTH}" height="{top + 24}" font-family="sans-serif" font-size="12"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {canvas}>',
        '<rect width="100%" height="100%" fill="white"/>',
        *parts,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
