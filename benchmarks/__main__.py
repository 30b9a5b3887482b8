"""Every benchmark, each in a process of its own: `python benchmarks [name ...]`."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

NAMES = (
    "operations tt_svd rounding contraction rings topology solvers extending scaling planning "
    "learning"
)
PACKAGES = (
    "numpy scipy opt_einsum cotengra quimb tensorly teneva tntorch torchTT tensorkrowch torch"
)

print(", ".join(f"{name} {version(name)}" for name in PACKAGES.split()), flush=True)
for name in sys.argv[1:] or NAMES.split():
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
