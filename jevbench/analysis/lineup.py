"""Which routers' answers are scored: those recorded for Jev, a free router's, or an exported file's."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from jevbench.analysis import freezing
from jevbench.analysis.recorded import RecordedAnswers
from jevbench.analysis.selection import SelectedSteps
from jevbench.analysis.settings import CoverageTargets, RouterChoice
from jevbench.errors import JevbenchError, UsageError, unknown_name
from jevbench.measure.policies import POLICIES, policy_named
from jevbench.measure.study import Study
from jevbench.providers.endpoint import decisions_endpoint
from jevbench.routers.answers import Answers
from jevbench.routers.builtin import BUILT_IN, BuiltIn
from jevbench.routers.shortlist import Shortlists
from jevbench.runtime.file import RouterFile, read_router_file
from jevbench.state.variants import CONVERSATION, VARIANTS, Variant

ROUTERS = ("jev", *BUILT_IN)
AnswersByRouter = list[list[Answers]]  # each router's variants


@dataclass(frozen=True)
class RouterPolicy:
    """A router's answers, and the policy that turns them into menus."""

    answers: Answers
    policy: str

    @property
    def name(self) -> str:
        policy = f"{self.policy} ({POLICIES[self.policy].name})"
        return f"{self.answers.name} with {policy}" if POLICIES[self.policy].routed else policy


class RouterLineup:
    """The routers that `choice` asks for, on some steps. Nothing is trained or read until its answers are wanted."""

    def __init__(
        self,
        steps: SelectedSteps,
        choice: RouterChoice | None = None,
        targets: CoverageTargets | None = None,
        recorded: RecordedAnswers | None = None,
    ) -> None:
        self.steps, self.choice, self.targets = steps, choice or RouterChoice(), targets or CoverageTargets()
        self.recorded = recorded or RecordedAnswers.about(steps)
        self.file = _router_file(self.choice.router)
        self.table = freezing.unseen_as_validation(self.file, steps.view, steps.table) if self.file else steps.table
        self.built_in = BuiltIn(
            steps.view.snapshot, self.table, lambda items, total: steps.observer.track("Routing", items, total)
        )

    @cached_property
    def study(self) -> Study:
        frozen = freezing.frozen_policy(self.file, self.table) if self.file else None
        return Study(self.table, self.targets.coverage, frozen)

    @cached_property
    def shortlists(self) -> Shortlists:
        """What Jev is asked about where a catalog is too large: by the exported file's shortlister, else by `local`."""
        if file := self.file:
            return Shortlists(self.table, lambda: freezing.frozen_ranking(file, self.steps.view, self.table))
        return Shortlists(self.table, lambda: self.built_in.answers("local", CONVERSATION))

    @property
    def needs_jev(self) -> bool:
        return self.file.router == "jev" if self.file else self.choice.wants_jev

    def may_ask_jev(self, key_file: Path | None) -> bool:
        """An exported OPENROUTER_API_KEY alone is not asking: many people always have one."""
        offers_key = bool(key_file or os.environ.get("OPENROUTER_TEST_KEY"))
        return self.needs_jev or (offers_key and not self.choice.router)

    def from_jev(self, variants: list[Variant] | None = None) -> AnswersByRouter:
        """The recorded answers, by model and server; by default, of every variant."""
        choice, file = self.choice, self.file
        if choice.router in BUILT_IN or (file and file.router != "jev"):
            return []
        names = [file.variant] if file else [variant.name for variant in variants or VARIANTS.values()]
        model = choice.model or (file and file.model)
        at_server = self.recorded.series(decisions_endpoint(choice.endpoint).name if choice.endpoint else None)
        wanted = [series for series in at_server if series.variant in names and model in (None, series.model)]
        found = self.recorded.answers(wanted)
        if self.steps.keep is not None:
            found = [answers.take(self.steps.keep) for answers in found]
        return [list(group) for _, group in groupby(found, lambda answers: (answers.model, answers.server))]

    def free(self, variant: Variant | None = None, router: str | None = None) -> Answers:
        """The exported file's answers, or a free router's: this one, else the one chosen, else `local`."""
        if self.file:
            return freezing.frozen_answers(self.file, self.steps.view, self.table)
        if router is None:
            router = self.choice.router if self.choice.router in BUILT_IN else "local"
        return self.built_in.answers(router, variant or (CONVERSATION if router == "local" else VARIANTS["escopo"]))

    def free_instead_of_asking(self, variants: list[Variant]) -> list[Answers]:
        found = [self.free(variant) for variant in variants]
        self.steps.observer.notice(f"Using the free router {found[0].router}; nothing is sent. --router jev asks Jev.")
        return found

    def from_jev_or_free(self, variants: list[Variant] | None, free_variant: Variant | None) -> AnswersByRouter:
        if found := self.from_jev(variants):
            return found
        if self.needs_jev:
            raise self.no_answers_from_jev(variants[0].name if variants else "produto")
        answers = self.free(free_variant)
        if not self.choice.router:
            self.steps.observer.notice(f"No answers from Jev are at hand, so this is the free router {answers.router}.")
        return [[answers]]

    def no_answers_from_jev(self, variant: str) -> JevbenchError:
        variant = self.file.variant if self.file else variant
        return JevbenchError(
            f"No answers from Jev are recorded for {self.steps.manifest.name}. "
            f"Ask with `jevbench analyze --router jev --variant {variant} --half both`."
        )

    def every_router(self, variant: Variant | None = None) -> AnswersByRouter:
        """The free router or file that was chosen; else every router with recorded answers, and the free ones."""
        variants = [variant] if variant else None
        if self.choice.router in BUILT_IN or self.file:
            return self.from_jev_or_free(variants, variant)
        recorded = self.from_jev_or_free(variants, None) if self.needs_jev else self.from_jev(variants)
        return recorded + [[self.free(variant, router)] for router in BUILT_IN]

    def named_pair(self, policy: str | None, variant: Variant | None) -> RouterPolicy | None:
        """The exported file's router and policy, or the chosen router with this policy. None if neither is given."""
        if self.file:
            policy = self.file.policy
        elif policy:
            policy = policy_named(policy)
        else:
            return None
        if POLICIES[policy].routed or self.file:
            answers = self.study.best_variant(self.from_jev_or_free([variant] if variant else None, variant)[0])
        else:
            answers = self.free(router="previous")  # the policy asks nobody, and this router needs no training
        if POLICIES[policy].needs_probabilities and not answers.has_probabilities:
            raise UsageError(f"{policy} needs probabilities, which {answers.name} does not give. Choose P1 to P4.")
        return RouterPolicy(answers, policy)


def _router_file(name: str | None) -> RouterFile | None:
    if name is None or name in ROUTERS:
        return None
    if not Path(name).exists() and not Path(name).suffix:
        raise unknown_name("router", name, ROUTERS)
    return read_router_file(Path(name))
