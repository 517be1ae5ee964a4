"""A document as one self-contained page."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from jevbench.report.charts import as_svg
from jevbench.report.document import Chart, Document, Heading

_FOLDER = Path(__file__).parent


def as_html(document: Document) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    script = (_FOLDER / "explorer.js").read_text("utf-8")
    blocks = [block for block in document.blocks if not isinstance(block, Chart) or any(block.series.values())]
    return environment.from_string((_FOLDER / "page.html").read_text("utf-8")).render(
        title=document.title,
        blocks=[(type(block).__name__, block) for block in blocks],
        headings=[(place, block.text) for place, block in enumerate(blocks) if isinstance(block, Heading)],
        svg=lambda chart: Markup(as_svg(chart)),
        script=Markup(script),
        # The page's policy lets this one script run, and nothing load.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
