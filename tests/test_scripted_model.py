"""The scripted provider must say only what the makers' own clients accept."""

import anthropic
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.scripted_model import KEY, Call, Say, ScriptedModel, Think

STEP = Think("Let me see.", then=[Say("Two queries."), Call("a", {"x": 1}), Call("b")])
HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([STEP], stateless=True) as server:
        yield server


def test_messages(model):
    with anthropic.Anthropic(api_key=KEY, base_url=model.url, _strict_response_validation=True) as client:
        whole = client.messages.create(model="m", max_tokens=9, messages=HELLO)
        with client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
            streamed = stream.get_final_message()
    for message in whole, streamed:
        assert [block.type for block in message.content] == ["thinking", "text", "tool_use", "tool_use"]
        assert (message.content[1].text, message.content[2].input) == ("Two queries.", {"x": 1})


def test_responses(model):
    with openai.OpenAI(api_key=KEY, base_url=model.url + "/v1") as client:
        whole = Response.model_validate(client.responses.create(model="m", input="hello").to_dict())
        events = [event.to_dict() for event in client.responses.create(model="m", input="hello", stream=True)]
    streamed = TypeAdapter(list[ResponseStreamEvent]).validate_python(events)[-1].response
    assert whole.output_text == streamed.output_text == "Two queries."


def test_chat_completions(model):
    with openai.OpenAI(api_key=KEY, base_url=model.url + "/v1") as client:
        whole = ChatCompletion.model_validate(client.chat.completions.create(model="m", messages=HELLO).to_dict())
        chunks = client.chat.completions.create(model="m", messages=HELLO, stream=True)
        deltas = [ChatCompletionChunk.model_validate(chunk.to_dict()).choices[0].delta for chunk in chunks]
    assert whole.choices[0].message.content == "".join(delta.content or "" for delta in deltas) == "Two queries."
