"""Estimates the speed of each Arm tile's inner loop with llvm-mca, and fails if one spills.

Usage: estimate_arm.py BUILD_FOLDER
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

CORES = {"neon": ["cortex-a72"], "neondot": ["neoverse-n1", "cortex-a55"]}
TILE = re.compile(r"run_tiles<[\w:]+::(\w+), (true|false), (\d+), (\d+)>")
MULTIPLY = re.compile(r"(fmla|sdot|smull2?|smlal2?)\s")
BRANCH = re.compile(r"(?:b\.\w+|cbn?z)\s.*?(?:0x)?([0-9a-f]+) <")
ITERATIONS = 200


def functions(path: Path) -> Iterator[tuple[str, dict[int, str]]]:
    """Each function's name, and its instructions by address."""
    command = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", path]
    for block in subprocess.check_output(command, text=True).split("\n\n"):
        lines = re.findall(r"^ *([0-9a-f]+):\t(.*)", block, re.MULTILINE)
        yield block.partition("\n")[0], {int(address, 16): text for address, text in lines}


def inner_loop(code: dict[int, str]) -> list[str]:
    """The shortest loop that multiplies, with its branch made local."""
    loops = [
        [code[at] for at in range(int(branch[1], 16), address, 4)]
        for address, text in code.items()
        if (branch := BRANCH.match(text))
    ]
    return [*min((loop for loop in loops if any(map(MULTIPLY.match, loop))), key=len), "b.ne ."]


def cycles(loop: list[str], core: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(
        command, input="\n".join(loop), text=True, capture_output=True, check=True
    )
    return int(re.findall(r"Total Cycles: +(\d+)", report.stdout)[0]) / ITERATIONS


def main(build: str) -> int:
    spills = 0
    print("| ISA | Lane | Kind | Tile | Spills | Core | Cycles | Share of peak |")
    for isa, cores in CORES.items():
        (path,) = Path(build).glob(f"CMakeFiles/luci_{isa}.dir/**/tile.cc.o")
        tiles = {m.groups(): code for name, code in functions(path) if (m := TILE.search(name))}
        for (lane, depthwise, rows, vectors), code in sorted(tiles.items()):
            loop = inner_loop(code)
            spilled = sum("[sp" in line for line in loop)
            spills += spilled
            kind = "depthwise" if depthwise == "true" else "GEMM"
            for core in cores:
                taken = cycles(loop, core)
                peak = cycles([line for line in loop if MULTIPLY.match(line)], core)
                cells = [isa, lane, kind, f"{rows}x{4 * int(vectors)}", spilled, core]
                print("", *cells, f"{taken:.1f}", f"{peak / taken:.0%}", "", sep=" | ")
    return 1 if spills else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
