"""Writes results as Markdown."""

from collections.abc import Iterator, Sequence

from .results import MACHINE, OURS, PEERS, Results
from .workloads import TABLE

MEGABYTE = 1e6
# For a figure, the machine's limit that bounds it and what a token takes of that.
LIMITS = {
    "decode": ("bytes_per_second", "token_bytes", "bandwidth"),
    "prefill": ("int8_per_second", "token_operations", "int8 peak"),
}


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines) if rows else ""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}"


def _spread(results: Results, file: str, figure: str, tool: str) -> str:
    values, median = results.values(file, figure, tool), results.median(file, figure, tool)
    if median is None:
        return ""
    if len(values) == 1:
        return number(median)
    return f"{number(median)} ±{(max(values) - min(values)) / 2 / median:.0%}"


def _share_of_limit(results: Results, file: str, figure: str, speed: float) -> str:
    if figure not in LIMITS:
        return ""
    limit, cost, name = LIMITS[figure]
    rate = results.median(file, limit, MACHINE)
    used = speed * results.files[file][cost]
    return f"{used / rate:.0%} of {name}" if rate and used else ""


def _speed_rows(results: Results, file: str) -> Iterator[list[str]]:
    for key, figure in TABLE.items():
        if (ours := results.median(file, key, OURS)) is None:
            continue
        best = results.best_tools(file, key, figure.is_time)
        theirs = results.median(file, key, next(iter(best.values()), ""))
        yield [
            f"{figure.title}, {figure.unit}",
            *(_spread(results, file, key, t) for t in (OURS, *(best.get(p, "") for p in PEERS))),
            f"**{ours / theirs:.2f}x**" + " the time" * figure.is_time if theirs else "",
            _share_of_limit(results, file, key, ours),
        ]


def _own_rows(results: Results) -> Iterator[list[str]]:
    for file, sizes in results.files.items():

        def cell(figure: str, form: str, unit: float = 1, file: str = file) -> str:
            value = results.median(file, figure, OURS)
            return "" if value is None else format(value / unit, form)

        yield [
            file,
            f"{sizes['file_bytes'] / MEGABYTE:,.0f}",
            cell("resident-1", ",.0f", MEGABYTE),
            cell("resident-16", ",.0f", MEGABYTE),
            cell("overhead", ".1%"),
            cell("idle", ".2%"),
        ]


def markdown(results: Results) -> str:
    lines = [f"- {name}: {value}\n" for name, value in results.setup.items()]
    for name, limit, unit in (
        ("Memory bandwidth", "bytes_per_second", "GB/s"),
        ("int8 peak", "int8_per_second", "GOP/s"),
    ):
        if rates := [m.value / 1e9 for m in results.measurements if m.figure == limit]:
            lines.append(f"- {name}: {number(min(rates))} to {number(max(rates))} {unit}\n")
    parts = ["".join(lines)]
    for file in results.files:
        header = [file, "Ropewalk", *PEERS, "To the best", "Share of the limit"]
        parts.append(table(header, list(_speed_rows(results, file))))
    header = [
        *("File", "Size, MB", "Peak resident, 1 client", "16 clients"),
        *("Overhead with 64 streams", "Share of a core when idle"),
    ]
    own_rows = [row for row in _own_rows(results) if row[-1]]
    return "\n".join(filter(None, [*parts, table(header, own_rows)]))
