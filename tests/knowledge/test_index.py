from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.knowledge.index import Index
from gateway.knowledge.symbols import locate

FILES = {
    "app/Catalog.kt": """package com.example.shop

// fun load() is slow: see "LoadCatalog"
class Catalog {
    fun refresh() = load()
    private suspend fun load() {
        trace("LoadCatalog") { readConfigFile() }
    }
    fun doFrame(nanos: Long) {}
    fun inflate() {}
    fun fetch(url: String) = trace("NETWORK: $url") {}
    fun page(n: Int) = Trace.beginSection("Load page " + n)
}
""",
    "app/Prices.kt": "package com.example.shop\n\nfun <T> List<T>.sortPrices() {}\n",
    "app/Feed.java": """package com.example.feed;

public class Feed extends Activity {
    private static final String BIND = "Feed bind row";
    void start() {
        super.onCreate(null);
        return onCreate(
            null);
    }
    @Override
    protected void onCreate(Bundle state) {
    }
    static class Holder {
        public Map<String, Row> load(int id) throws IOException {
        }
    }
}
""",
    "native/decoder.cc": """#include "decoder.h"
bool Decoder::Decode(const Frame& frame) {
  ATRACE_NAME("decode tile");
}
""",
    "docs/启动.md": "# 说明\n\n首页的冷启动耗时主要来自数据库迁移。\n使用Room时不要在主线程查询。\n",
    "docs/notes.md": "Old notes\f\u2028\nMigrations block the first frame.\nclass Catalog is old\n",
}


@pytest.fixture(scope="module")
def index():
    with closing(Index()) as built:
        for path, text in FILES.items():
            built.add(path, text)
        image = built.image()
    with closing(Index(image)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("readConfigFile", "app/Catalog.kt:7"),
        ("config file", "app/Catalog.kt:7"),
        ("migration blocking", "docs/notes.md:2"),
        ("migrations zeppelin", "docs/notes.md:2"),
        ("冷启动", "docs/启动.md:3"),
        ("为什么数据库迁移很慢", "docs/启动.md:3"),
        ("room 主线程", "docs/启动.md:4"),
        ("ATRACE_NAME", "native/decoder.cc:3"),
    ],
)
def test_search(index, query, place):
    first = index.search(query, 5)[0]
    assert f"{first.path}:{first.line}" == place
    assert first.text == index.lines(first.path)[first.line - 1]


def test_very_common_words_give_way_but_can_still_be_found(index, monkeypatch):
    monkeypatch.setattr("gateway.knowledge.index.COMMON_FILES", 1)
    assert {hit.path for hit in index.search("package sortPrices", 5)} == {"app/Prices.kt"}
    assert index.search("package", 5)[0].text.startswith("package ")


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("LoadCatalog", "app/Catalog.kt:7"),
        ("Feed bind row", "app/Feed.java:4"),
        ("decode tile", "native/decoder.cc:3"),
        ("NETWORK: https://example.com/a.png", "app/Catalog.kt:11"),
        ("Load page 12", "app/Catalog.kt:12"),
        ("Load 12", None),
        ("Catalog.load", "app/Catalog.kt:6"),
        ("com.example.shop.Catalog", "app/Catalog.kt:4"),
        ("Lcom/example/shop/Catalog;", "app/Catalog.kt:4"),
        ("void com.example.feed.Feed.onCreate(android.os.Bundle)", "app/Feed.java:11"),
        ("Feed#onCreate", "app/Feed.java:11"),
        ("com.example.feed.Feed$Holder.load", "app/Feed.java:14"),
        ("com.example.shop.PricesKt.sortPrices", "app/Prices.kt:3"),
        ("Decoder::Decode", "native/decoder.cc:2"),
        ("Choreographer#doFrame 1234", None),
        ("android.app.Activity.onCreate", None),
        ("org.other.Catalog.load", None),
        ("inflate", None),
        ("Holder.onCreate", None),
        ("std::load", None),
        ("Catalog is loading", None),
    ],
)
def test_a_name_leads_to_its_line_or_to_none(index, name, place):
    assert [f"{hit.path}:{hit.line}" for hit in locate(index, name, sure=True)] == ([place] if place else [])


def test_the_model_is_also_given_doubtful_places(index):
    assert {(hit.path, hit.line) for hit in locate(index, "load", sure=False)} == {
        ("app/Catalog.kt", 6),
        ("app/Feed.java", 14),
    }


@given(st.lists(st.text() | st.sampled_from(['"', "*", " NEAR(", "path:", "load", "Catalog", "\0", "_"])).map("".join))
def test_a_query_is_never_syntax(index, text):
    for hit in index.search(text, 5) + locate(index, text, sure=False):
        assert FILES[hit.path].split("\n")[hit.line - 1] == hit.text
