"""Draws docs/speed.svg from the first rows of the speed table in docs/performance.md."""

from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
ROWS = 3
LEFT, LONGEST, PITCH, BAR = 16, 440, 76, 18


def speeds() -> list[tuple[str, float, float]]:
    """Each row's work, our tokens a second, and the better of llama.cpp's."""
    section = (DOCS / "performance.md").read_text().split("## Speed")[1]
    table = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]
    rows = []
    for _, work, *cells, _ in table[2 : 2 + ROWS]:
        ours, *theirs = (float(cell.split()[0]) for cell in cells if cell.strip())
        rows.append((work.strip(), ours, max(theirs)))
    return rows


def bar(top: int, share: float, label: str, colour: str) -> str:
    width = round(share * LONGEST)
    return (
        f'<rect x="{LEFT}" y="{top}" width="{width}" height="{BAR}" fill="{colour}"/>'
        f'<text x="{LEFT + width + 6}" y="{top + 14}">{label}</text>'
    )


def main() -> None:
    shapes = []
    for row, (work, ours, theirs) in enumerate(speeds()):
        top, best = 10 + row * PITCH, max(ours, theirs)
        title = f"{work}: {ours / theirs:.1f}x"
        shapes += [
            f'<text x="{LEFT}" y="{top + 14}" font-weight="bold">{title}</text>',
            bar(top + 22, ours / best, f"Ropewalk, {ours:.0f} tokens/s", "#1f6feb"),
            bar(top + 24 + BAR, theirs / best, f"llama.cpp, {theirs:.0f} tokens/s", "#a0a8b0"),
        ]
    (DOCS / "speed.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{10 + ROWS * PITCH}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
