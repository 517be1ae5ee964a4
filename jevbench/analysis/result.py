"""`Analysis`: all that `jevbench report` knows about some logs, worked out as it is asked for."""

import json
import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from jevbench.analysis import exporting, sections
from jevbench.analysis.billing import BillTable
from jevbench.analysis.census import census_of
from jevbench.analysis.costing import Costing
from jevbench.analysis.deployment import ran_with_router
from jevbench.analysis.documents import add_data_section, scorecard_for, sliced, slices
from jevbench.analysis.explorer import add_explorer
from jevbench.analysis.hints import flags, same_data
from jevbench.analysis.lineup import AnswersByRouter, RouterLineup, RouterPolicy
from jevbench.analysis.settings import CoverageTargets, Pricing
from jevbench.arrays import Bools
from jevbench.brabo.tables import add_first_round_of
from jevbench.cost.bill import Bill
from jevbench.cost.plan import Plan
from jevbench.cost.verdict import Verdict
from jevbench.disk_errors import explaining_disk_errors
from jevbench.errors import JevbenchError, UsageError
from jevbench.jsontext import Json
from jevbench.measure.policies import ALLOWLIST, POLICIES, require_menus
from jevbench.measure.scores.card import EVERY_ROW_HAS, Scorecard
from jevbench.measure.study import Study
from jevbench.report import render
from jevbench.report.bill import add_days
from jevbench.report.document import Block, Chapter, Document, Heading
from jevbench.report.room import Room
from jevbench.report.snapshot import StepCensus, begin, limits_briefly, size_of
from jevbench.report.summary import Summary
from jevbench.state.variants import variant_named


class Analysis:
    """The bill, the verdict and the scores of some logs. `jevbench.analyze` makes one.

    Each is worked out when first asked for, and then kept. Nothing is sent, spent or printed.
    """

    def __init__(
        self, lineup: RouterLineup, pricing: Pricing | None = None, variant: str | None = None, by: str | None = None
    ) -> None:
        self.lineup, self.pricing = lineup, pricing or Pricing()
        self._variant, self._by = variant_named(variant) if variant else None, by

    @property
    @explaining_disk_errors()
    def bill(self) -> Bill:
        """Where the money went. It needs no router, so it is quick on any log."""
        return self._costing.bill

    @property
    @explaining_disk_errors()
    def verdict(self) -> Verdict:
        """Whether to route, and why: one router and policy, chosen on tuning and tested on validation."""
        return self._costing.verdict

    @property
    @explaining_disk_errors()
    def plan(self) -> Plan:
        """What to do, and what that saves."""
        return self._costing.verdict.plan

    @property
    def can_export(self) -> bool:
        """Whether the plan holds a change that `Router.prepare` can make, for `export` to write."""
        return not self.lineup.file and bool(exporting.carried_out(self._costing))

    @cached_property
    def scores(self) -> pl.DataFrame:
        """Every figure of the full report, one a row: the `results` of `to_dict()`, with `value` as a float."""
        rows = self.to_dict()["results"]
        for row in rows:
            row["value"] = None if row["value"] is None else float(row["value"])
        types = dict.fromkeys(EVERY_ROW_HAS, pl.String) | {"value": pl.Float64}
        return pl.from_dicts(rows, schema_overrides=types, infer_schema_length=None)

    def to_dict(self) -> Json:
        """What `jevbench report --json` prints. Each call gives a new copy."""
        report: Json = json.loads(self._json)
        return report

    def to_markdown(self, *, full: bool = False) -> str:
        """The report; with `full`, every table."""
        return render.as_markdown(self.document(full=full))

    def to_html(self, *, with_text: bool = False) -> str:
        """The full report as one page. `with_text` adds the missed steps, and so log text."""
        from jevbench.report.html import as_html  # Jinja is slow to load

        return as_html(self.document(full=True, with_text=with_text))

    @explaining_disk_errors()
    def export(self, path: str | os.PathLike[str], *, policy: str | None = None, plain: bool = False) -> Path:
        """Write the plan for `Router.load`, as `jevbench export` does. Returns the path.

        With `policy`, write that one whatever the verdict. With `plain`, write only the names of the tools to offer
        (P7) or to keep loaded.
        """
        if self.lineup.file:
            raise UsageError("That router is exported already. Give --router jev, local, markov or previous.")
        if plain and not policy:
            planned = [pull.lever.policy for pull in exporting.own_pulls(self._costing) if pull.lever.policy]
            is_list = [POLICIES[name].defers or name == ALLOWLIST for name in planned]
            policy = None if planned and all(is_list) else ALLOWLIST
        pair, path = self.lineup.named_pair(policy, self._variant), Path(path).expanduser()
        if pair is None:
            exported = exporting.the_plan(self._costing, self.lineup)
        elif POLICIES[pair.policy].defers:
            exported = exporting.with_deferral(self._costing, pair)
        elif plain and pair.policy != ALLOWLIST:
            raise UsageError(f"{pair.policy} is no plain list of tools. Drop --plain, or give --policy P7 or core.")
        else:
            exported = exporting.Exported(pair)
        self.lineup.steps.announce()
        if plain:
            exporting.write_names(path, self.lineup, exported)
        else:
            exporting.write_router(path, self.lineup, exported, self.pricing, lambda: self._costing)
        return path

    def pair(self, policy: str | None = None) -> RouterPolicy:
        """The router and policy whose menus were named; where none was, the best on tuning."""
        pair = self.lineup.named_pair(policy, self._variant) or self._costing.best_menus
        if pair is None:
            raise JevbenchError(
                "No router and policy kept the coverage on tuning. Name a pair with --router and --policy."
            )
        require_menus(pair.policy)
        return pair

    @explaining_disk_errors()
    def document(self, *, full: bool, with_text: bool = False, appendix: Sequence[Block] = ()) -> Document:
        """The report, to be rendered. `appendix` comes last, but before the slices of `by`."""
        steps = self.lineup.steps
        document, costing = begin("report", steps.manifest), self._costing
        card = scorecard_for(document, costing.study)
        if full:
            self._add_full_report(document, card, with_text)
        else:
            limits = partial(self._limits, census_of(steps.view, self.lineup.table))
            self._add_short_report(document, card, costing, limits)
        document.add(*(Chapter(block.text) if isinstance(block, Heading) else block for block in appendix))
        document.data |= (summary := sections.summary_as_json(costing))
        sections.mark_sensitivity(card.rows, summary)
        if self._by == "day" and not full:  # a verdict for each day would run to pages
            add_days(document, BillTable(steps, self.pricing, "day").breakdown, full=False)
        elif self._by:
            document.add(Chapter(f"By {self._by}"))
            for part, inside in slices(document, self.lineup, card, self._by):
                self._add_slice(document, part, inside, full)
        return document

    @property
    def export_command(self) -> str | None:
        """The command that writes this plan for `Router.load`, if it holds anything to write."""
        if not self.can_export:
            return None
        steps, choice, targets = self.lineup.steps, self.lineup.choice, self.lineup.targets
        same_choice: dict[str, list[object]] = {
            "--router": [choice.router],
            "--variant": [self._variant and self._variant.name],
            "--model": [choice.model],
            "--coverage": [targets.coverage != CoverageTargets.coverage and targets.coverage],
            "--min-coverage": [targets.min_coverage != CoverageTargets.min_coverage and targets.min_coverage],
        }
        data = same_data(steps.source, steps.scope, self.pricing)
        return f"jevbench export{data}{flags(same_choice)} --output router.json"

    def __repr__(self) -> str:
        manifest = self.lineup.steps.manifest
        return f"<Analysis of {manifest.name}: {size_of(manifest)}>"

    def _repr_markdown_(self) -> str:
        return self.to_markdown().replace("$", r"\$")  # a notebook reads what stands between dollars as maths

    def _summary(self, costing: Costing) -> Summary:
        steps, table = self.lineup.steps, costing.study.table
        command = self.export_command if costing is self._costing else None
        return Summary(
            verdict=costing.verdict,
            bill=costing.bill,
            outlook=costing.outlook,
            runs=int(table.opens_execution.sum()),
            steps=len(table),
            days=steps.window.zone.first_and_last_day(steps.times[table.steps.row]),
            clock=steps.window.zone.clock,
            condition=steps.description,
            chat_model=self.pricing.chat_model,
            export_command=command,
            exported=exporting.carried_out(costing) if command else [],
        )

    def _limits(self, census: StepCensus, room: Room) -> list[str]:
        return limits_briefly(self.lineup.steps.manifest, census, self.lineup.recorded.findings, room)

    @cached_property
    def _shows_routers(self) -> bool:
        """To have paid for Jev's answers is to have asked for them."""
        return self._names_a_router or bool(self.lineup.from_jev())

    @property
    def _names_a_router(self) -> bool:
        return bool(self.lineup.choice.router) or self.lineup.choice.wants_jev

    def _add_short_report(
        self, document: Document, card: Scorecard, costing: Costing, limits: Callable[[Room], list[str]]
    ) -> None:
        summary = self._summary(costing)
        sections.add_short_report(document, card, costing, summary, limits, with_routers=self._shows_routers)
        if self._names_a_router:
            sections.add_menus_summary(document, card, costing, costing.best[:1])

    def _add_full_report(self, document: Document, card: Scorecard, with_text: bool) -> None:
        costing, steps = self._costing, self.lineup.steps
        summary = self._summary(costing)
        days = BillTable(steps, self.pricing, "day").breakdown if summary.days else None
        sections.add_long_report(document, card, costing, summary, days)
        first_round = partial(add_first_round_of, document, card.about(round="first"), steps.manifest)
        sections.add_details(document, card, costing, steps.outliers, after_router=first_round)
        document.add(Heading("The data"))
        add_data_section(document, self.lineup)
        if with_text:
            add_explorer(document, self.lineup, costing)

    def _add_slice(self, document: Document, card: Scorecard, inside: Bools, full: bool) -> None:
        costing, first_row = self._costing_of(card.study, lambda: sliced(self._routers, inside)), len(card.rows)
        part = Document("", data=document.data)
        if full:
            sections.add_long_report(part, card, costing, self._summary(costing), days=None)
        else:
            self._add_short_report(part, card, costing, lambda _: [])
        for block in part.blocks:
            document.add(Heading(block.text, minor=True) if isinstance(block, Heading | Chapter) else block)
        summary = sections.summary_as_json(costing)
        document.data.setdefault("by", []).append(card.labels | summary)
        sections.mark_sensitivity(card.rows[first_row:], summary)

    @cached_property
    def _json(self) -> str:
        return render.as_json(self.document(full=True))

    @cached_property
    def _routers(self) -> AnswersByRouter:
        return self.lineup.every_router(self._variant)

    @cached_property
    def _costing(self) -> Costing:
        return self._costing_of(self.lineup.study, lambda: self._routers)

    def _costing_of(self, study: Study, routers: Callable[[], AnswersByRouter]) -> Costing:
        steps = self.lineup.steps
        is_whole = len(study.table) == len(steps.view)
        return Costing(
            study,
            self.pricing,
            routers,
            min_coverage=self.lineup.targets.min_coverage,
            only_paid=self.lineup.choice.wants_jev,
            already_routed=ran_with_router(self.lineup, study.table),
            in_context=None if is_whole else lambda: steps.costs(self.pricing, study.table.steps.row),
        )
