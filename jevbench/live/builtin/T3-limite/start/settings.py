import json
from pathlib import Path


def load():
    return json.loads((Path(__file__).parent / "config" / "library.json").read_text())
