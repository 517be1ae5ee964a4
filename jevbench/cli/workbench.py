"""What the reporting commands share: a snapshot, the answers at hand, and the study of them."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from jevbench.arrays import Bools
from jevbench.cli.console import notice, tracked
from jevbench.cli.opening import open_view
from jevbench.cli.options import Pricing, Routing, Scope, Source, Targets
from jevbench.errors import JevbenchError, UsageError, unknown_name
from jevbench.measure.economics import Economics
from jevbench.measure.policies import policy_named
from jevbench.measure.study import Study
from jevbench.measure.verdict import Candidate, judge
from jevbench.measure.workload import Workload
from jevbench.prices import PriceBook
from jevbench.providers.endpoint import decisions_endpoint
from jevbench.report import snapshot as about
from jevbench.report.document import Document, Heading, Items
from jevbench.report.overview import Overview
from jevbench.report.sheet import Sheet
from jevbench.routers.answers import Answers
from jevbench.routers.brabo_answers import brabo_cache
from jevbench.routers.builtin import BUILT_IN, BuiltIn
from jevbench.routers.recorded import Recorded
from jevbench.runtime import export
from jevbench.runtime.file import RouterFile, read_router_file
from jevbench.state.variants import CONVERSATION, VARIANTS, Variant, variant_named
from jevbench.storage import home

ROUTERS = ("jev", *BUILT_IN)
Routers = list[list[Answers]]  # each router's variants


def router_file(name: str | None) -> RouterFile | None:
    if name is None or name in ROUTERS:
        return None
    if not Path(name).exists() and not Path(name).suffix:
        raise unknown_name("router", name, ROUTERS)
    return read_router_file(Path(name))


class Workbench:
    def __init__(self, source: Source, scope: Scope, routing: Routing, targets: Targets | None = None) -> None:
        self.file = router_file(routing.router)
        self.scope, self.routing, self.targets = scope, routing, targets or Targets()
        self.view = open_view(source, scope)
        self.manifest = self.view.snapshot.manifest
        self.folder = scope.ledger_dir or home()
        self.keep: Bools | None = None
        self.table = self.view.table
        if scope.where:
            from jevbench.snapshot.query import rows_where

            self.keep = rows_where(self.view, scope.where)
            self.table = self.table.take(self.keep)
        if self.file:
            self.table = export.unseen_as_validation(self.file, self.view, self.table)
        self.built_in = BuiltIn(self.view.snapshot, self.table, lambda items, total: tracked("Routing", items, total))
        families = self.manifest.families.values()
        self.outliers = [agent for family in families for agent in family.outliers]
        self.segments = {name: patterns for family in families for name, patterns in family.segments.items()}

    @property
    def is_brabo(self) -> bool:
        return "brabo" in self.manifest.families

    @property
    def wants_jev(self) -> bool:
        routing = self.routing
        return routing.router == "jev" or (routing.router is None and bool(routing.model or routing.endpoint))

    def asks_jev(self, key_file: Path | None) -> bool:
        """An exported OPENROUTER_API_KEY alone is not asking: many people always have one."""
        if self.file:
            return self.file.router == "jev"
        return self.wants_jev or (not self.routing.router and bool(key_file or os.environ.get("OPENROUTER_TEST_KEY")))

    @cached_property
    def recorded(self) -> Recorded:
        files = self.scope.ledger_dir or (brabo_cache() / "v2" if self.is_brabo else None)
        return Recorded.in_folder(self.view, self.folder, files)

    @cached_property
    def study(self) -> Study:
        frozen = export.frozen_policy(self.file, self.table) if self.file else None
        return Study(self.table, self.targets.coverage, frozen)

    def jev(self, variants: list[Variant] | None = None) -> Routers:
        """The recorded answers, by model and server."""
        routing, file = self.routing, self.file
        if routing.router in BUILT_IN or (file and file.router != "jev"):
            return []
        names = [file.variant] if file else [variant.name for variant in variants or ()]
        model, url = routing.model or (file and file.model), routing.endpoint
        everything = self.recorded.series(decisions_endpoint(url).name if url else None)
        found = self.recorded.answers(
            [series for series in everything if series.variant in (names or VARIANTS) and model in (None, series.model)]
        )
        found = found if self.keep is None else [answers.take(self.keep) for answers in found]
        return [list(group) for _, group in groupby(found, lambda answers: (answers.model, answers.server))]

    def free(self, variant: Variant | None = None, router: str | None = None) -> Answers:
        if self.file:
            return export.frozen_answers(self.file, self.view, self.table)
        router = router or (self.routing.router if self.routing.router in BUILT_IN else "local")
        assert router
        return self.built_in.answers(
            router, variant or (CONVERSATION if router == "local" else variant_named("escopo"))
        )

    def recorded_or_free(self, variants: list[Variant] | None = None, free: Variant | None = None) -> Routers:
        if found := self.jev(variants):
            return found
        if self.wants_jev or (self.file and self.file.router == "jev"):
            name = self.file.variant if self.file else variants[0].name if variants else "produto"
            raise JevbenchError(
                f"No answers from Jev are recorded for {self.manifest.name}. "
                f"Ask with `jevbench analise --router jev --variante {name} --metade ambas`."
            )
        answers = self.free(free)
        if not self.routing.router:
            notice(f"No answers from Jev are at hand, so this is the free router {answers.router}.")
        return [[answers]]

    def all_routers(self, variant: Variant | None = None) -> Routers:
        """Those that the options name; else every router with answers, and the free ones."""
        variants = [variant] if variant else None
        if self.routing.router in BUILT_IN or self.file:
            return self.recorded_or_free(variants, variant)
        recorded = self.recorded_or_free(variants) if self.wants_jev else self.jev(variants)
        return recorded + [[self.free(variant, router)] for router in BUILT_IN]

    def overview(self, study: Study, routers: Routers, pricing: Pricing) -> Overview:
        book, model = PriceBook(pricing.price or ()), pricing.chat_model
        if model:
            book.require(model)
        workload = Workload(study.table, lambda logged: book.find(model or logged), repriced=bool(model))
        economics = Economics(study, workload)
        ordered = [
            sorted(found, key=lambda a: a is not best) for found in routers for best in [study.best_variant(found)]
        ]
        judged = [found[0] for found in ordered if found[0].model or not self.wants_jev]
        return Overview(
            economics, judge(economics, judged, self.targets.min_coverage), ordered, self.targets.min_coverage
        )

    def pair(self, variant: str | None, policy: str | None, pricing: Pricing) -> tuple[Candidate, Overview | None]:
        """The named router and policy. What is not named is the verdict's, and then the overview comes too."""
        chosen = variant_named(variant) if variant else None
        if self.file or policy:
            name = self.file.policy if self.file else policy_named(policy or "")
            only_free = name in ("P0", "P7") and not self.file
            found = (
                [self.free(router="previous")]
                if only_free
                else self.recorded_or_free([chosen] if chosen else None, chosen)[0]
            )
            answers = self.study.best_variant(found)
            if name not in self.study.policies(answers):
                raise UsageError(f"{name} needs probabilities, which {answers.name} does not give. Choose P1 to P4.")
            return Candidate(answers, name), None
        overview = self.overview(self.study, self.all_routers(chosen), pricing)
        if overview.verdict.chosen is None:
            raise JevbenchError(
                "No router and policy kept the coverage on tuning. Name a pair with --router and --policy."
            )
        return overview.verdict.chosen, overview

    def begin(self, command: str) -> Document:
        return about.begin(command, self.manifest)

    def announce(self) -> None:
        """On stderr, for commands whose output has no section on the data."""
        manifest = self.manifest
        notice(f"Snapshot {manifest.name}{' (synthetic data)' * manifest.synthetic}: {about.size_of(manifest)}.")
        for note in about.left_out(manifest.findings):
            notice(note)

    def describe(self, document: Document) -> None:
        about.describe(document, self.view, self.table, self.scope.where)
        if notes := about.left_out(self.recorded.findings):
            document.add(Items(notes))
            document.data["snapshot"]["notes"] += notes

    def fill(
        self, document: Document, routers: Routers, by: str | None, write: Callable[[Sheet, Routers], None]
    ) -> None:
        """Write the sections for the whole table, then for each value of a column."""
        sheet = Sheet(document, self.study)
        write(sheet, routers)
        for column, value, rows in self._slices(by):
            document.add(Heading(f"Where {column} is {value}"))
            study = Study(self.table.take(rows), self.study.coverage, self.study.frozen)
            part = Sheet(document, study, {"by": column, column: value}, sheet.kept)
            write(part, [[answers.take(rows) for answers in found] for found in routers])

    def _slices(self, by: str | None) -> Iterator[tuple[str, str, Bools]]:
        if by:
            from jevbench.snapshot.query import slices_by

            column = by.replace("-", "_").replace(" ", "_")
            column = "chat_model" if column == "model" else column
            for value, rows in slices_by(self.view, column):
                if np.any(inside := rows[self.table.steps.row]):
                    yield column, value, inside
