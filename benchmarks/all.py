"""Runs every benchmark in this folder, each in its own process. Use an idle machine."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    failed = False
    for script in sorted(set(Path(__file__).parent.glob("*.py")) - {Path(__file__)}):
        print(f"\n== {script.name}", flush=True)
        failed |= subprocess.run([sys.executable, script], check=False).returncode != 0
    sys.exit(failed)
