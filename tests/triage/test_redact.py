import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.triage.redact import Redactor

PRIVATE = {
    "sk-ant-api03-Abc123def456": "secret",
    "sk-ant-\u200bapi03-Abc123def456": "secret",
    "Bearer abc123def456": "secret",
    "password=hunter2": "secret",
    "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----": "secret",
    "https://wiki.corp.invalid/a?b=c": "url",
    "ann.lee@corp.invalid": "email",
    "/Users/ann/app/Main.kt": "path",
    "C:\\Users\\ann\\app": "path",
    "10.1.2.3": "address",
    "fd00:1:2:3::4": "address",
    "com.corp.unreleased": "name",
    "123e4567-e89b-12d3-a456-426614174000": "identifier",
    "arn:aws:bedrock:eu-west-1:123456789012:profile/a": "identifier",
    "PROJECT okapi": "name",
    "0123456789abcdef0123456789abcdef": "identifier",
}


@pytest.mark.parametrize("text", PRIVATE)
@pytest.mark.parametrize(("before", "after"), [("See ", " for more"), ("请看", " 谢谢")])
def test_private_text_is_replaced_and_counted(text, before, after):
    redact = Redactor(["Project Okapi", "a"])
    assert (redact(before + text + after), +redact.counts) == (f"{before}[{PRIVATE[text]}]{after}", {PRIVATE[text]: 1})


@pytest.mark.parametrize(
    "text",
    [
        "It said 156.5 ms at 12:30:45, i.e. 3/4 of the startup, in v0.1.0.",
        "A basic question: token_budget 启动很慢",
        "gpt-5.4-mini or claude-haiku-4-5-20251001",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor([])(text) == text


@given(st.text(), st.text(), st.sampled_from(list(PRIVATE)))
def test_no_surroundings_keep_a_private_word(before, after, text):
    cleaned = Redactor(["Project Okapi"])(f"{before} {text} {after}")
    assert text not in cleaned and cleaned.replace("\n", "").isprintable()
