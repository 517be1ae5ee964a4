"""The work of `jevbench analyze`: a router with several recipes for its state, on one half or both."""

from jevbench.analysis.asking import JevQuestions
from jevbench.analysis.documents import JobResult, add_data_section, whole_then_slices
from jevbench.analysis.lineup import AnswersByRouter, RouterLineup
from jevbench.analysis.misses import dump_errors
from jevbench.analysis.settings import JevSettings, VariantRequest, half_named
from jevbench.brabo.answer_files import first_round_steps
from jevbench.errors import UsageError
from jevbench.measure.scores.card import VALIDATION_HALF, Scorecard
from jevbench.measure.scores.detail import score_variant_detail
from jevbench.measure.scores.routers import compare_routers
from jevbench.measure.scores.variants import compare_variants, score_cascade
from jevbench.measure.study import Study
from jevbench.report import numbers
from jevbench.report.document import Document, Text
from jevbench.report.routers import add_router_comparison
from jevbench.report.snapshot import begin
from jevbench.report.variants import add_cascade, add_variant_comparison, add_variant_detail
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH
from jevbench.state.variants import VARIANTS, variant_named, variants_named
from jevbench.storage import refuse_inside_git

_COMMAND = "analise"


class VariantTrial:
    def __init__(self, lineup: RouterLineup, request: VariantRequest, settings: JevSettings, *, ceiling: float) -> None:
        self._lineup, self._request, self._half = lineup, request, half_named(request.half)
        self._variants = variants_named(request.variants) if request.variants else []
        if request.final:
            self._detailed = variant_named(request.final)
        else:
            self._detailed = self._variants[0] if len(self._variants) == 1 else VARIANTS["escopo"]
        if request.dump:
            refuse_inside_git(request.dump)
        self._questions = JevQuestions(lineup, settings, _COMMAND, ceiling)

    def estimate(self) -> Document:
        return self._questions.estimate(self._variants or [self._detailed], self._half)

    def audit(self) -> Document:
        return self._questions.audit()

    def report(self) -> JobResult:
        """On every variant and half that is recorded, or else on a free router."""
        document = begin(_COMMAND, self._lineup.steps.manifest)
        self._add_sections(document, self._lineup.from_jev_or_free(None, self._detailed), every_half=True)
        return JobResult(document)

    def run(self) -> JobResult:
        """Asks Jev if that is wanted. A run on tuning shows nothing of validation, so that trials cannot spoil it."""
        lineup, variants = self._lineup, self._variants or [self._detailed]
        document, stop = begin(_COMMAND, lineup.steps.manifest), None
        if self._questions.may_ask:
            stop = self._questions.ask(document, variants, self._half)
            routers = self._questions.answers(variants)
        else:
            recorded = lineup.from_jev(variants) if self._request.dump else []
            routers = recorded or [lineup.free_instead_of_asking(variants)]
        self._add_sections(document, routers, every_half=self._half == BOTH)
        return JobResult(document, stop)

    def _add_sections(self, document: Document, routers: AnswersByRouter, every_half: bool) -> None:
        lineup = self._lineup
        add_data_section(document, lineup)
        if not routers:
            return
        document.note(numbers.LEGEND)
        for card, by_router in whole_then_slices(document, lineup, routers, self._request.by):
            for variants in by_router:
                self._add_router(document, card, variants, every_half)
            if len(by_router) > 1:
                detailed = [self._in_detail(card.study, variants) for variants in by_router]
                add_router_comparison(document, compare_routers(card, detailed), full=True)
        if routers[0][0].model:
            spent = self._questions.spending.spent()
            document.data.setdefault("spend", {})["usd"] = spent
            document.add(Text(f"Spent by analise in this ledger, brabo's files included: {numbers.usd(spent)}."))
        if self._request.dump:
            dump_errors(self._request.dump, lineup, self._in_detail(lineup.study, routers[0]), self._half)

    def _add_router(self, document: Document, card: Scorecard, variants: list[Answers], every_half: bool) -> None:
        steps, answers = self._lineup.steps, self._in_detail(card.study, variants)
        halves, half = (card.halves(), VALIDATION_HALF) if every_half else ([self._half], self._half)
        seen_before = None
        if answers.model and every_half:
            seen_before = first_round_steps(self._request.first_round, steps.view, card.study.table)
        add_variant_comparison(document, compare_variants(card, variants, halves, steps.outliers))
        add_cascade(document, score_cascade(card, variants, answers, half))
        add_variant_detail(document, score_variant_detail(card, answers, half, steps.outliers, seen_before))

    def _in_detail(self, study: Study, variants: list[Answers]) -> Answers:
        for answers in variants:
            if answers.variant == self._detailed.name:
                return answers
        if self._request.final or self._request.dump:
            raise UsageError(f"No answers are recorded for the variant {self._detailed.name}. Ask for it first.")
        return study.best_variant(variants)
