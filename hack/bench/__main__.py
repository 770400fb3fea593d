"""Runs benchmarks by name, each in a process of its own. With no name, ours against NVIDIA's operator."""

import argparse
import subprocess
import sys

BENCHMARKS = (
    "operators",
    "scale",
    "pods",
    "transfer",
    "commands",
    "sweep",
    "search",
    "gate",
    "views",
    "handover",
    "scrape",
    "tune",
    "bottleneck",
    "window",
    "store",
    "release",
    "neighbours",
)

parser = argparse.ArgumentParser(prog="python -m hack.bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
for name in parser.parse_args().names or BENCHMARKS[:1]:
    if name not in BENCHMARKS:
        parser.error(f"there is no benchmark {name}; choose from {', '.join(BENCHMARKS)}")
    if code := subprocess.run([sys.executable, "-m", f"hack.bench.{name}"], check=False).returncode:
        sys.exit(code)
