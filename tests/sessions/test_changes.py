import json

from hypothesis import given
from hypothesis import strategies as st

from gateway.sessions.changes import difference, rebuild

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("ab", max_size=2), lambda v: st.lists(v, max_size=4)
)
BODIES = st.dictionaries(st.sampled_from(["model", "messages", "tools"]), VALUES)


@given(BODIES, BODIES)
def test_a_request_is_rebuilt_exactly(old, new):
    logged = json.loads(json.dumps(difference(old, new)))
    assert json.dumps(rebuild(old, logged)) == json.dumps(new)


def test_only_what_is_new_or_edited_is_logged():
    old = {"system": "s" * 5000, "messages": ["a" * 5000, "b" * 5000, "c" * 5000]}
    new = old | {"messages": ["elided", *old["messages"][1:], "d"]}
    assert difference(old, new) == {"system": {}, "messages": {"length": 4, "items": {"0": "elided", "3": "d"}}}
