"""Install as users do, from a wheel and from the git URL, and run the demo elsewhere without PyTorch."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", scratch, ROOT], check=True)
    [wheel] = Path(scratch).glob("*.whl")
    venv.create(Path(scratch, "venv"), with_pip=True)
    programs = Path(scratch, "venv", "Scripts" if os.name == "nt" else "bin")
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        subprocess.run([programs / "pip", "install", "--quiet", source], check=True)
        shown = subprocess.check_output([programs / "vocable", "demo"], cwd=scratch, text=True)
        print(shown)
        hits = shown.splitlines()[1:]
        if len(hits) != 4 or not all("forward" in hit for hit in hits):
            sys.exit(f"the demo installed from {source} did not find its four hits")
        subprocess.run([programs / "pip", "uninstall", "--quiet", "--yes", "vocable"], check=True)
    if " torch " in " " + subprocess.check_output([programs / "pip", "list"], text=True).replace("\n", " "):
        sys.exit("a plain install pulled in PyTorch")
