from pathlib import Path
from typing import Annotated

from jevbench.analysis.hints import TO_ASK, same_data
from jevbench.cli.options import (
    FIRST_ROUND_FILE,
    Audit,
    By,
    Ceiling,
    Estimate,
    JevFlags,
    OnlyReport,
    OutputFlags,
    RouterFlags,
    ScopeFlags,
    SourceFlags,
)


def replay(
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    settings: JevFlags,
    output: OutputFlags,
    ceiling: Ceiling = 2.0,
    answer_file: Annotated[Path | None, FIRST_ROUND_FILE] = None,
    by: By = None,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
    audit: Audit = False,
) -> None:
    """Ask a router about every step; print the first-round report.

    \b
    Examples:
      jevbench replay --estimate
      jevbench replay logs/ --router jev --max-usd 0.50
    """
    from jevbench.analysis.replay import FirstRoundReplay
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, check_output, conclude, show, suggest

    check_output(output)
    steps = SelectedSteps(source, scope, TERMINAL)
    job = FirstRoundReplay(steps, choice, settings, ceiling=ceiling, answer_file=answer_file, by=by)
    if only_report and not source.is_given and (document := job.report_on_file_alone()):
        show(document, output)
        suggest("jevbench analyze --snapshot FILE --report-only")
    elif estimate or audit:
        show(job.estimate() if estimate else job.audit(), output)
        suggest(TO_ASK)
    else:
        conclude(job.report() if only_report else job.run(), output)
        suggest(f"jevbench report{same_data(source, scope)}")
