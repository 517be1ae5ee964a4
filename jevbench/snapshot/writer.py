"""Streams conversations into Parquet parts, counting each response once."""

import hashlib
import zlib
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import astuple, replace

from jevbench.jsontext import encode
from jevbench.model import Charge, Conversation, Step
from jevbench.snapshot import parts
from jevbench.snapshot.catalogs import Offer
from jevbench.snapshot.copies import signatures
from jevbench.snapshot.format import DERIVED, STORED, Part
from jevbench.snapshot.pieces import Piece, Pieces, Ties, hashed
from jevbench.snapshot.repeats import Repeats
from jevbench.sources.findings import Findings
from jevbench.sources.reader import Batch
from jevbench.sources.user_catalogs import UserCatalogs
from jevbench.state.builder import previous_tools

_ADDED_TO_WHOLE_PARTS = ("row", "conversation", "signature")

Rows = dict[str, list[tuple[Any, ...]]]


class PartWriter:
    def __init__(self, folder: Path, given: UserCatalogs, findings: Findings) -> None:
        """`findings` is where the reader puts its own."""
        folder.mkdir(0o700)  # not its parents: a worker whose import was killed must not bring back what was swept
        self._folder, self._given, self._findings = folder, given, findings
        self._offers: dict[Offer, int] = {}
        self._rows: Rows = {table: [] for table in STORED}
        self._chars = 0
        self._ids: dict[str, int] = {}
        self._sessions: list[str] = []  # of every conversation so far, written or not
        self._repeats = Repeats()
        self._charges: set[int] = set()
        self._called: dict[int, dict[str, None]] = {}  # in the present piece, by offer
        self._ties = self._repeats.ties  # since the last part
        self._hashed_ties: list[Ties] = []
        self._parts: list[Future[Part]] = []

    def write(self, batches: Iterable[Batch]) -> Pieces:
        # Compression releases the interpreter, so a part is written while the next is read.
        with ThreadPoolExecutor(1) as pool:
            pieces = [self._write_piece(batch, pool) for batch in batches]
            self._flush(pool)
        offers = {number: offer for offer, number in self._offers.items()}
        written = [part.result() for part in self._parts]
        return Pieces(self._folder, pieces, np.concatenate(self._hashed_ties), written, offers)

    def _write_piece(self, batch: Batch, pool: ThreadPoolExecutor) -> Piece:
        conversations, ties = 0, -len(self._ties)
        for conversation in batch.conversations:
            conversations += self._add(conversation)
            if self._chars > parts.PART_CHARS or len(self._rows["steps"]) > parts.PART_ROWS:
                ties += len(self._ties)
                self._flush(pool)
        self._ties += batch.readers
        called = {offer: list(tools) for offer, tools in self._called.items()}
        self._called = {}
        held_by = "" if batch.files else min(batch.readers)
        return Piece(batch.files, held_by, conversations, ties + len(self._ties), self._findings.take(), called)

    def _add(self, conversation: Conversation) -> bool:
        """False for one that holds nothing new."""
        repeats, original = self._repeats.find(conversation, len(self._sessions))
        continues = None if original is None else self._sessions[original]
        self._mark_as_history(conversation, repeats)
        if all(step.copied for step in conversation.steps) and not conversation.events:
            self._sessions.append(continues or "")
            return False
        opening = _opening(conversation)
        self._name(conversation, opening)
        self._sessions.append(conversation.session)
        self._add_charges(conversation, repeats)
        self._add_steps(conversation)
        self._rows["events"] += map(astuple, conversation.events)
        self._chars += sum(len(event.text) for event in conversation.events)
        counts = len(conversation.steps), len(conversation.events), len(conversation.charges)
        self._rows["conversations"].append((*astuple(conversation)[:-3], *counts, opening, continues))
        return True

    def _name(self, conversation: Conversation, opening: str | None) -> None:
        name = conversation.id or (f"task-{conversation.task}" if conversation.task else opening or conversation.agent)
        self._ties.append(name.partition("~")[0])
        conversation.id = name
        while conversation.id in self._ids:
            self._ids[name] += 1
            conversation.id = f"{name}~{self._ids[name]}"
        self._ids[conversation.id] = 1
        conversation.session = conversation.session or conversation.id

    def _mark_as_history(self, conversation: Conversation, repeats: list[Step]) -> None:
        for step in repeats:
            step.copied = True
        if repeats:
            self._findings.skip("repeated responses", times=len(repeats))
            conversation.total_cost = conversation.total_input_tokens = conversation.total_output_tokens = None

    def _add_charges(self, conversation: Conversation, repeats: list[Step]) -> None:
        """A copied step's charge was counted with the original. If the original lacks it, the next real step has it."""
        waiting, repeated = list[Charge](), set(map(id, repeats))
        for index, step in enumerate(conversation.steps):
            for charge in step.charges:
                identity = hash((step.response_id, charge.kind, charge.input_tokens, charge.output_tokens))
                if not step.copied or (id(step) in repeated and identity not in self._charges):
                    self._charges.add(identity)
                    waiting.append(charge)
            if not step.copied:
                while waiting:
                    charge = replace(waiting.pop(0), step=index)
                    conversation.charges.append(charge)
                    self._rows["charges"].append(astuple(charge))

    def _add_steps(self, conversation: Conversation) -> None:
        no_task = self._given.family(conversation.family).wording.no_task
        add_step, add_call = self._rows["steps"].append, self._rows["calls"].append
        heard = unanswered = False
        offered: object = object()  # no step's
        called: dict[str, None] = {}
        offer = system = history = number = start = chars = 0
        for step, previous in zip(conversation.steps, previous_tools(conversation.steps), strict=True):
            if step.tools is not offered:
                offered, offer = step.tools, self._number((conversation.family, conversation.agent, step.tools))
                called = self._called.setdefault(offer, {})
            if step.compacted or step.execution_start != start:
                history, start, unanswered = 0, step.execution_start, False
            digest = None
            if step.system is not None:
                system, digest = len(step.system), zlib.crc32(step.system.encode())
                chars += system
            said = len(step.user or "") + len(step.preamble or "")
            history += said if history else said + len(step.kickoff or step.request or "")
            heard |= step.user is not None
            blind = unanswered or not (heard or step.kickoff or step.request not in (None, no_task))
            reply, results = len(step.text), 0
            for call in step.calls:
                unanswered = call.result is None
                reply += len(call.tool) + len(call.arguments)
                result = len(call.result or call.rebuilt or "")
                results += result
                if not call.hosted or call.found is None:  # the provider's own search is not the agent's tool
                    called[call.tool] = None
                add_call((*astuple(call), call.suspicion, result))
            if not step.copied:
                step.id = f"{conversation.id}:{number}"
                number += 1
            derived = (offer, len(step.calls), *previous, blind, system, history, reply)
            add_step((*astuple(step)[:-3], *derived, said, digest))
            history += reply + results
            chars += said + reply + results + len(step.kickoff or "")
        self._chars += chars

    def _number(self, offer: Offer) -> int:
        """A digest, so that every import gives an offer the same one."""
        number = self._offers.get(offer)
        if number is None:
            number = self._offers[offer] = int.from_bytes(hashlib.sha1(encode(offer)).digest()[:8], signed=True)
        return number

    def _flush(self, pool: ThreadPoolExecutor) -> None:
        self._hashed_ties.append(hashed(self._ties))
        self._ties.clear()
        if not self._rows["conversations"]:
            return
        frames = {table: _frame(table, rows) for table, rows in self._rows.items()}
        self._rows, self._chars = {table: [] for table in STORED}, 0
        if self._parts:
            self._parts[-1].result()
        self._parts.append(pool.submit(_write_part, self._folder, len(self._parts), frames))


def _opening(conversation: Conversation) -> str | None:
    """A digest of the first request. A subagent's is often a stock phrase, and would join unrelated sessions."""
    step = next((step for step in conversation.steps if step.user), None)
    if step is None or conversation.subagent:
        return None
    return hashlib.sha1(f"{step.preamble or ''}{step.user}".encode()).hexdigest()[:12]


def _frame(table: str, rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    schema = {
        name: kind for name, kind in (STORED[table] | DERIVED[table]).items() if name not in _ADDED_TO_WHOLE_PARTS
    }
    if not rows:
        return pl.DataFrame(schema=schema)
    return pl.DataFrame(list(map(_column, schema, schema.values(), zip(*rows, strict=True))))


def _column(name: str, dtype: type[pl.DataType], values: tuple[Any, ...]) -> pl.Series:
    """Most formats leave most columns at their default, and polars is slow to find the type of one that is all null."""
    if values[0] is values[-1] and values.count(values[0]) == len(values):
        return pl.Series(name, values[:1], dtype).new_from_index(0, len(values))
    return pl.Series(name, values, dtype)


def _write_part(folder: Path, number: int, frames: parts.Frames) -> Part:
    frames = parts.numbered(frames)
    frames["steps"] = frames["steps"].with_columns(signatures(frames["steps"], frames["calls"]))
    return parts.write_part(folder, number, frames)
