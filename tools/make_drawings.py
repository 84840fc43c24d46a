"""Works out the tour's drawings of RoPE and Newton-Schulz, and writes them to docs/pictures.

usage: make_drawings.py
"""

import cmath
import math
from pathlib import Path

PICTURES = Path(__file__).resolve().parent.parent / "docs/pictures"
WIDTH = 480  # so that a phone still shows the words
INK, FAINT, RULE, PANEL = "#1c2128", "#59636e", "#dde1e6", "#f4f6f8"
BLUE, ORANGE = "#0072b2", "#d55e00"
# As newton_schulz_steps in src/backend/updater.h.
ROUNDS = [(3.4445, -4.7750, 2.0315)] * 8 + [(2, -1.5, 0.5)] * 2

# A point is a complex number, x + yj, with y downwards.


def text(at: complex, words: str, colour: str = FAINT, anchor: str = "middle") -> str:
    place = f'x="{at.real:.0f}" y="{at.imag + 5:.0f}"'
    return f'<text {place} fill="{colour}" text-anchor="{anchor}">{words}</text>'


def line(points: list[complex], colour: str, width: float = 1, fill: str = "none") -> str:
    listed = " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)
    return f'<polyline points="{listed}" fill="{fill}" stroke="{colour}" stroke-width="{width}"/>'


def arrow(start: complex, step: complex, colour: str) -> list[str]:
    tip, unit = start + step, step / abs(step)
    head = [tip, tip - (11 + 5j) * unit, tip - (11 - 5j) * unit]
    return [line([start, tip - 8 * unit], colour, 2.5), line(head, "none", fill=colour)]


def dial(centre: complex, query_angle: float, key_angle: float) -> list[str]:
    def spoke(angle: float, length: float = 48) -> complex:
        return cmath.rect(length, -angle)

    between = query_angle - key_angle
    wedge = [centre + spoke(key_angle + between * i / 12, 32) for i in range(13)]
    return [
        f'<circle cx="{centre.real}" cy="{centre.imag}" r="48" fill="{PANEL}" stroke="{RULE}"/>',
        line([centre, *wedge], "none", fill="#c9ced4"),
        line([centre, centre + spoke(0)], FAINT),
        *arrow(centre, spoke(query_angle), BLUE),
        *arrow(centre, spoke(key_angle), ORANGE),
        text(centre + 62j, f"{math.degrees(between):.0f}° apart", INK),
    ]


def rope() -> list[str]:
    """Three of the pairs of a head of 32 values, with a base of 10,000."""
    shapes = []
    for column, pair in enumerate((1, 2, 4)):
        x, rate = 166 + 124 * column, 10_000 ** (-2 * pair / 32)
        shapes.append(text(x + 18j, f"pair {pair}", INK))
        shapes.append(text(x + 38j, f"{math.degrees(rate):.0f}° a token"))
        for y, query, key in ((104j, 4, 1), (240j, 10, 7)):
            shapes += dial(x + y, rate * query, rate * key)
            if column == 0:
                shapes.append(text(12 + y - 11j, f"query at {query}", BLUE, "start"))
                shapes.append(text(12 + y + 11j, f"key at {key}", ORANGE, "start"))
    return shapes


def newton_schulz() -> list[str]:
    """A round keeps the singular vectors, and applies its polynomial to each singular value."""

    def place(done: float, value: float) -> complex:
        return complex(48 + 41 * done, 250 - 175 * value)

    settling = [place(8, 0), place(8, 1.25), place(10, 1.25), place(10, 0)]
    shapes = [line(settling, "none", fill=PANEL), text(12 + 16j, "singular values", INK, "start")]
    for value in (0, 0.5, 1):
        shapes.append(line([place(0, value), place(10, value)], FAINT if value == 1 else RULE))
        shapes.append(text(place(0, value) - 10, f"{value}", anchor="end"))
    shapes += [text(place(done, 0) + 16j, f"{done}") for done in range(11)]
    shapes += [text(place(5, 0) + 38j, "rounds"), text(place(9, 0.25), "settling")]
    values = [2.0**-i for i in range(10)]
    for first in values:
        path = [first / math.hypot(*values)]
        for alpha, beta, gamma in ROUNDS:
            path.append(alpha * path[-1] + beta * path[-1] ** 3 + gamma * path[-1] ** 5)
        points = [place(done, value) for done, value in enumerate(path)]
        shapes.append(line(points, ORANGE, 2.5) if first == values[-1] else line(points, BLUE, 1.2))
    return [*shapes, text(place(4.1, 0.14), "the weakest", ORANGE, "start")]


def write(name: str, height: int, shapes: list[str]) -> None:
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    font = 'font-family="system-ui, sans-serif" font-size="15"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font} stroke-linejoin="round">'
    paper = '<rect width="100%" height="100%" fill="#fff"/>'
    (PICTURES / f"{name}.svg").write_text("\n".join([start, paper, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    write("rope", 320, rope())
    write("newton-schulz", 304, newton_schulz())
