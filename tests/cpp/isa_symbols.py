"""Fails if an object compiled for one ISA holds code that could run on a CPU without it.

The linker keeps one copy of each inline function and template, so such an object may define them
only inside its ISA's namespace. Nor may it have initialisers, which run on import.

Usage: isa_symbols.py NM ISA OBJECT...
"""

import subprocess
import sys


def is_stray(kind: str, symbol: str, isa: str) -> bool:
    if symbol.startswith("_GLOBAL__sub_I"):
        return True
    is_own = f"{len(isa)}{isa}" in symbol or symbol.startswith("_ZN4luci9isa_table")
    return kind in "TW" and symbol != "__clang_call_terminate" and not is_own


def main(nm: str, isa: str, *objects: str) -> int:
    command = [nm, "--defined-only", "--print-file-name", *objects]
    rows = [
        line.rsplit(" ", 2) for line in subprocess.check_output(command, text=True).splitlines()
    ]
    strays = [f"{place} {symbol}" for place, kind, symbol in rows if is_stray(kind, symbol, isa)]
    print(f"{len(strays)} of {len(rows)} symbols are outside luci::{isa}", *strays, sep="\n")
    return 1 if strays or not rows else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
