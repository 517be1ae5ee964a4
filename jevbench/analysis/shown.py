"""What the small results of the Python API have in common."""

import json
from abc import ABC, abstractmethod

from jevbench.jsontext import Json
from jevbench.report import render
from jevbench.report.document import Document


class Shown(ABC):
    """A result that can be given in each form that its command can print."""

    @abstractmethod
    def document(self) -> Document: ...

    def to_dict(self) -> Json:
        """What the command prints with `--json`. Each call gives a new copy."""
        data: Json = json.loads(render.as_json(self.document()))
        return data

    def to_markdown(self) -> str:
        return render.as_markdown(self.document())

    def to_html(self) -> str:
        from jevbench.report.html import as_html  # Jinja is slow to load

        return as_html(self.document())

    def _repr_markdown_(self) -> str:
        return self.to_markdown().replace("$", r"\$")  # a notebook reads what stands between dollars as maths
