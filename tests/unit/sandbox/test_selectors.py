import pytest

from podfit.sandbox.selectors import parse_selector


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", True),
        ("app=web", True),
        ("app==web", True),
        ("app!=web", False),
        ("absent!=web", True),
        ("app=web,example.com/tier=back", False),
        ("app in (db, web),example.com/tier", True),
        ("app notin (db,web)", False),
        ("!app", False),
        ("!absent", True),
    ],
)
def test_selector(text, selected):
    assert parse_selector(text)({"app": "web", "example.com/tier": "front"}) == selected


def test_malformed_selector_is_refused():
    with pytest.raises(ValueError, match="cannot parse"):
        parse_selector("app in web")
