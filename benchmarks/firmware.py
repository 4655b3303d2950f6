"""The exported C on bare Cortex-M boards under qemu: flash, RAM and instructions for a step.

    python benchmarks/firmware.py

It needs Debian's qemu-system-arm, gcc-arm-none-eabi and libnewlib-arm-none-eabi.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from timing import print_table

import hystfmu
from hystfmu.fmu.firmware import write_c
from hystfmu.program.subdivision import MAX_TRIALS

BOARD = Path(__file__).parent / "cortex_m"
# The M7 has double precision in hardware, and the M4 only single.
PROCESSORS = {
    "M7": ("mps2-an500", "-mcpu=cortex-m7", "-mfpu=fpv5-d16"),
    "M4": ("mps2-an386", "-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16"),
}
# The last two keep calls of the C library out of a step.
FLAGS = (
    "-std=c99",
    "-O2",
    "-g",
    "-mthumb",
    "-mfloat-abi=hard",
    "-fno-math-errno",
    "-fno-tree-loop-distribute-patterns",
)
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
# qemu's clock moves by 2^6 ns for each instruction, and the board's timer ticks every 40 ns.
CLOCK_SHIFT, TICK_NANOSECONDS = 6, 40


@dataclass(frozen=True)
class Outcome:
    """`outputs` is (steps, columns). `flash` counts the library's routines too. `bound` is None for the M4."""

    statuses: np.ndarray
    outputs: np.ndarray
    instructions: np.ndarray
    flash: int
    stack: int
    bound: int | None


def tool(name: str, *arguments: Any, folder: Path) -> str:
    done = subprocess.run([name, *map(str, arguments)], cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return done.stdout


def on_board(
    folder: Path, processor: str, x: np.ndarray, dt: np.ndarray, max_turns: int = 64, max_trials: int = MAX_TRIALS
) -> Outcome:
    """Build the core.c in this folder, and step it through the drive `x`."""
    machine, *target = PROCESSORS[processor]
    drive, steps = (str(each.tolist()).replace("[", "{").replace("]", "}") for each in (x, dt))
    shape = "".join(f"[{length}]" for length in x.shape)
    (folder / "wave.h").write_text(f"static const double DRIVE{shape} = {drive}, DT[] = {steps};\n")
    gcc = ("arm-none-eabi-gcc", *FLAGS, *target, f"-DCORE_MAX_TURNS={max_turns}", f"-DCORE_MAX_TRIALS={max_trials}")
    tool(*gcc, *STRICT, "-c", "core.c", folder=folder)
    tool(*gcc, "-nostartfiles", "-I.", "-T", BOARD / "board.ld", BOARD / "main.c", "core.o", "-lm", folder=folder)
    tool(*gcc, "-nostartfiles", "-e", "core_step", "core.o", "-lm", "-o", "alone.out", folder=folder)
    flash, data, zeroed = map(int, tool("arm-none-eabi-size", "alone.out", folder=folder).split()[6:9])
    if processor == "M7" and data + zeroed:
        raise RuntimeError("the core has variables of its own")
    qemu = ("-M", machine, "-icount", f"shift={CLOCK_SHIFT}", "-nographic", "-monitor", "none", "-nic", "none")
    printed = tool("qemu-system-arm", *qemu, "-no-reboot", "-kernel", "a.out", folder=folder)
    rows = np.array([[int(word, 16) for word in line.split()] for line in printed.splitlines()], np.uint64)
    return Outcome(
        statuses=rows[:, 0],
        outputs=rows[:, 3:].copy().view(np.float64),
        instructions=rows[:, 1] * TICK_NANOSECONDS // 2**CLOCK_SHIFT,
        flash=flash,
        stack=int(rows[-1, 2]),
        bound=instruction_bound(folder, max_turns, max_trials) if processor == "M7" else None,
    )


def instruction_bound(folder: Path, max_turns: int, max_trials: int) -> int:
    """Every instruction that `core_step` can reach, as often as the loops around its line of C can run it."""
    runs = runs_of_each_line((folder / "core.c").read_text(), max_turns, max_trials)
    listing = tool("arm-none-eabi-objdump", "-d", "--no-show-raw-insn", "alone.out", folder=folder)
    functions = dict(re.findall(r"^\w+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE))

    def bound(name: str) -> int:
        if not name.startswith(("core_", "hyst_")):
            raise RuntimeError(f"a step calls {name}, whose loops have no known bound")
        code = re.findall(r"^ *(\w+):\t(?!\.)(.+)", functions[name], re.MULTILINE)
        places = tool("arm-none-eabi-addr2line", "-ai", "-e", "alone.out", *(at for at, _ in code), folder=folder)
        total = 0
        for (_, instruction), lines in zip(code, places.split("0x")[1:], strict=True):
            callee = re.match(r"bl?(?:\.w)?\s+\w+ <([^+]+)>", instruction)
            # An inlined function has a line of its own, and that of its call. None has a loop and is called in one.
            count = max((runs[int(line)] for line in re.findall(r"core\.c:(\d+)", lines)), default=1)
            total += count * (1 + (bound(callee[1]) if callee and callee[1] != name else 0))
        return total

    return bound("core_step")


def runs_of_each_line(source: str, max_turns: int, max_trials: int) -> dict[int, int]:
    """How often at most, in one call of its function. Generated loops have constant counts or end by a limit."""
    runs, around = {0: 1}, [1]
    of_trials = re.findall(r"(\w+_count) \+ 1 >= .*MAX_TRIALS", source)
    for number, line in enumerate(map(str.strip, source.splitlines()), 1):
        if line.startswith("}") and len(around) > 1:
            around.pop()
        limit = max_trials if set(re.findall(r"\w+_count", line)) & set(of_trials) else max_turns
        counts = [int(count or limit) for count in re.findall(r"for \(int\w* \w+ = 0;(?: \w+ < (\d+))?;", line)]
        runs[number] = around[-1] * int(np.prod(counts))
        if line.endswith("{"):  # the last turn's block is left by a break
            around.append(runs[number] // limit if "_count + 1 >=" in line else runs[number])
    return runs


def hard_wave(peak: float, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Two periods of a sine in 200 steps each, and then 200 jumps of up to four times its peak."""
    jumps = np.random.default_rng(0).uniform(-2, 2, 200)
    return peak * np.r_[np.sin(2 * np.pi * np.arange(1, 401) / 200), jumps], np.full(600, period / 200)


def main() -> None:
    mains, choke = {"turns": 200, "area": 1e-3, "length": 0.3}, {"turns": 10, "area": 80e-6, "length": 0.08}
    cases = [
        ("energy:NO20", "H", 500, 0.02, {}),
        ("energy:NO20", "B", 0.7, 0.02, {}),
        ("energy:NO20", "v", 40, 0.02, mains),
        ("hystrnn:NO20", "H", 500, 0.02, {}),
        ("dynamic:N87", "B", 0.1, 1e-5, {}),
        ("dynamic:N87", "v", 25, 1e-5, choke),
    ]
    rows = []
    for model, drive, peak, period, winding in cases:
        (x, dt), found = hard_wave(peak, period), {}
        for processor in PROCESSORS:
            with tempfile.TemporaryDirectory() as folder:
                write_c(model, Path(folder, "core.c"), drive, single=processor == "M4", **winding)
                found[processor] = on_board(Path(folder), processor, x, dt, max_trials=1)
        m7, m4, layout = found["M7"], found["M4"], hystfmu.load(model, drive, **winding).layout
        assert not (m7.statuses.any() or m4.statuses.any())
        settings = sum(slot.port.width for slot in layout.u if slot.role in ("input", "parameter"))
        ram = 8 * (settings + m7.outputs.shape[1] + layout.s_width) + m7.stack
        counts = (np.median(m7.instructions[:400]), m7.instructions.max(), m7.bound, np.median(m4.instructions[:400]))
        rows.append([f"{model}, {drive}", f"{m7.flash / 1e3:.0f}", f"{ram / 1e3:.1f}", *(f"{n:,.0f}" for n in counts)])
    print_table(["Core", "Flash, kB", "RAM, kB", "A usual step", "Most seen", "Worst case", "M4, `--single`"], rows)


if __name__ == "__main__":
    main()
