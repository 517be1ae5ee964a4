"""What tells the run-time router that a caller's messages or tools have changed."""

import copy
from dataclasses import dataclass
from types import MappingProxyType

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from jevbench.runtime.likeness import likeness

VALUES = st.recursive(
    st.none() | st.integers() | st.text(st.characters() | st.just("\ud83d"), max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


class Model(BaseModel, extra="allow"):
    value: object


@dataclass
class Part:
    value: object


HOLDERS = [
    lambda value: {"value": value},
    lambda value: (value,),
    lambda value: MappingProxyType({"value": value}),
    lambda value: Model(value=value),
    lambda value: Model(value=None, extra=value),
    lambda value: Part(Model(value=value)),
]


@pytest.mark.parametrize("holding", HOLDERS)
@given(VALUES, VALUES)
def test_an_equal_copy_is_alike_and_an_edit_in_place_is_not(holding, value, added):
    inner = [value]
    held = [holding(inner)]
    seen = likeness(held)
    assert seen == held and seen == [holding(copy.deepcopy(inner))]
    inner.append(added)
    assert seen != held


def test_what_is_ignored_may_change_but_not_come_or_go():
    seen = likeness({"function": {"name": "a", "parameters": {}}}, ignored=["parameters"])
    assert seen == {"function": {"name": "a", "parameters": {"type": "object"}}}
    assert seen != {"function": {"name": "a"}} and seen != {"function": {"name": "b", "parameters": {}}}


def test_neither_an_artifact_is_printed_nor_a_run_items_agent_entered():
    class Table:
        def __str__(self):
            raise AssertionError

    @dataclass
    class RunItem:
        agent: object
        text: str

        def to_input_item(self):
            return {"role": "user", "content": self.text}

    message, item = Model(value=Table()), RunItem(None, "a")
    item.agent = [item]
    seen = likeness([message, item])
    assert seen == [message, item]
    item.text = "b"
    assert seen != [message, item]
