"""Writes the code books of the IQ weight types, which are part of the GGUF format.

python scripts/make_grids.py > kernels/quant/grids.inc
"""

import textwrap

import numpy as np
from gguf import quants

BOOKS = {
    "Iq1": quants.IQ1_S,
    "Iq2Xxs": quants.IQ2_XXS,
    "Iq2Xs": quants.IQ2_XS,
    "Iq2S": quants.IQ2_S,
    "Iq3Xxs": quants.IQ3_XXS,
    "Iq3S": quants.IQ3_S,
}


def main() -> None:
    print("// Written by scripts/make_grids.py. An entry's digits, lowest first and in the base of")
    print("// the number of levels, say which level each of its values has.")
    for name, kind in BOOKS.items():
        kind.init_grid()  # type: ignore[no-untyped-call]
        levels = list(kind.grid_map)
        digits = np.searchsorted(levels, np.reshape(np.asarray(kind.grid), kind.grid_shape))
        entries = digits @ len(levels) ** np.arange(digits.shape[1])
        print(f"\nconstexpr int k{name}Levels[] = {{{', '.join(map(str, levels))}}};")
        print(f"constexpr uint16_t k{name}Entries[] = {{")
        print(textwrap.indent(textwrap.fill(", ".join(map(str, entries)) + "};", 96), "    "))


if __name__ == "__main__":
    main()
