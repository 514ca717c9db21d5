"""Text only: nothing here opens a connection or resolves a name."""

from contextlib import suppress

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import BadInput
from gateway.providers.urls import api_root, is_public, split


@pytest.mark.parametrize(
    "tail", ["", "/", "/v1", "/v1/", "/v1\r\n", "/v1/messages", "/v1/chat/completions", "/v1/responses/"]
)
def test_a_url_as_people_paste_it(tail, protocol):
    assert api_root(" HTTPS://Models.Invalid:443/team" + tail, protocol) == "https://models.invalid/team/v1"


@pytest.mark.parametrize("path", ["/v1beta/openai", "/api/paas/v4", "/v1/account/gateway/openai"])
def test_an_openai_url_may_have_its_version_anywhere(path):
    assert api_root("https://a.invalid" + path, "chat_completions") == "https://a.invalid" + path
    assert api_root("https://a.invalid" + path, "messages") == f"https://a.invalid{path}/v1"


def test_a_whole_endpoint_needs_no_version():
    assert api_root("http://[::1]:8/inference/chat/completions", "chat_completions") == "http://[::1]:8/inference"


@pytest.mark.parametrize(
    "url",
    [
        "localhost:11434",
        "ftp://a",
        "https://",
        "https://me:secret@a",
        "https://a?key=secret",
        "https://a#b",
        "https://a\\@b",
        "https://a:0",
        "https://a:99999",
        "https://a b",
        "https://а.invalid",
        "https://a..b",
        "https://[::g]",
        "https://127.1",
        "https://xn--",
        "https://a/\nb",
    ],
)
def test_an_ambiguous_url_is_refused_without_being_repeated(url):
    with pytest.raises(BadInput) as caught:
        split(url)
    assert "secret" not in caught.value.message


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"a1.:@/\\[]%-_?#", "xn--", "::1", "0x7f", "80", "..", "ſ"]), max_size=9))
def test_the_http_library_sees_the_origin_that_the_policy_saw(pieces):
    with suppress(BadInput):
        origin, path = split("https://" + "".join(pieces))
        url = httpx2.URL(origin + path + "/messages")
        assert f"https://{url.netloc.decode()}" == origin and url.host


def test_which_addresses_are_public():
    private = """127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255
        198.18.0.1 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
        2002:7f00:1:: 2001::1"""
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]))
