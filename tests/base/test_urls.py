import pickle
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrp._base.urls import parse_url, without_secrets


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("sftp://ann:p@ss:w@host:22/a@b.npy", "sftp://***@host:22/a@b.npy"),
        ("https://token@host/x.npy", "https://***@host/x.npy"),
        ("s3://key:with/slash+?@bucket/x.npy", "s3://***@bucket/x.npy"),
        ("https://host/x.npy?v=1&mail=a@b.org&next=s3://c:d@e#top", "https://host/x.npy?***"),
        ("https://host?mail=a@b.org&key=1", "https://host?***"),
        ("https://host/x.npy#key=1", "https://host/x.npy?***"),
        (
            "zip://x.npy::simplecache::https://a:b::c@host/d.zip?e",
            "zip://x.npy::simplecache::https://***@host/d.zip?***",
        ),
        (Path("https://ann:word@host/x.npy?key=1"), "https:/***@host/x.npy?***"),
        ("http://[::1]:8000/logo@2x.png", None),
        ("http://host:8000/logo@2x.png", None),
        ("s3://bucket/a#1.png", None),
        ("photos/a?token=1.png", None),
        ("C:/ann@home/a.png", None),
    ],
)
def test_a_url_is_shown_without_its_user_and_its_query(url, expected):
    assert without_secrets(url) == (expected or url)


def test_urls_that_look_alike_differ_and_pickle():
    first, second = parse_url("https://host/get?id=1"), parse_url("https://host/get?id=2")
    assert str(first) == str(second)
    assert first != second
    assert {first: 1, second: 2}[pickle.loads(pickle.dumps(second))] == 2


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text(" !$%&'()*+,.:;=_~é", min_size=1, max_size=3), min_size=2, max_size=2), st.booleans())
def test_no_escaping_gets_a_secret_through_a_drivers_message(marks, escaped):
    password, value = f"Alpha{marks[0]}Bravo", f"Delta{marks[1]}Echo"
    url = parse_url(f"https://ann:{password}@host/x.npy?any={value}")
    quoted = (quote(text) if escaped else text for text in (url.whole, password, value))
    censored = url.censor("403 Forbidden at '{}' for {} with {}, sent on to https://far/x?sig=Golf".format(*quoted))
    assert censored.startswith("403 Forbidden at ")
    assert not [word for word in ("ann", "Alpha", "Bravo", "Delta", "Echo", "Golf") if word in f"{url} {censored}"]
