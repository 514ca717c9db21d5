import pytest

from gateway.providers.protocols import APIS
from gateway.providers.turn import Ask, Part, ToolSpec

HISTORY = [Part("prompt", "Why?"), Part("text", "Because."), Part("prompt", "And?")]


def request(protocol, model):
    return APIS[protocol].request(Ask(model, "Be brief.", HISTORY, 100, [ToolSpec("t", "A tool.", {})]))


@pytest.mark.parametrize(("model", "reasoning"), [("gpt-5.4-mini", {"effort": "medium"}), ("gpt-4.1", None)])
def test_a_model_that_reasons_only_when_told_is_told(model, reasoning):
    assert request("responses", model).get("reasoning") == reasoning


@pytest.mark.parametrize(("model", "thought"), [("deepseek-v4-pro", ""), ("llama3", None)])
def test_deepseek_gets_its_reasoning_field_back_even_when_empty(model, thought):
    assert request("chat_completions", model)["messages"][2].get("reasoning_content") == thought
