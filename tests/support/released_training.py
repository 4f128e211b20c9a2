"""A site's folder and a simulation's folder, as the first release left them."""

import json
import shutil
import subprocess
from pathlib import Path

FILES = Path(__file__).parents[1] / "released" / "training"
EXPECTED = json.loads((FILES / "expected.json").read_text())


def site_folder(folder):
    return _copied(folder, "dataset.json", "sources.json", "labels.csv")


def run_folder(folder):
    subprocess.run(["git", "clone", "--quiet", FILES / "history.bundle", folder / "history"], check=True)
    return _copied(folder, "state.msgpack", "model.onnx", "report.json")


def _copied(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        shutil.copyfile(FILES / name, folder / name)
    return folder
