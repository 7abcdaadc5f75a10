"""The runtime's JSON agrees with the standard library's."""

import json
import random

import pytest

from levada import _json_text


def test_both_encoders_give_the_standard_text():
    rng = random.Random(1)
    for_long_text = _json_text.encoder_for({"text": "a" * 1000})
    assert for_long_text is not _json_text.encoder_for({"text": "a"})
    for odd in [*map(chr, range(200)), "\u2028", "\U0001f600"]:
        text = "".join(rng.choices("ab c", k=rng.choice([0, 5, 300])))
        value = {text: text[:100] + odd + text, "more": [text, rng.random(), None]}
        expected = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        assert for_long_text(value) == expected.encode()
        assert _json_text.encode(value) == expected.encode()
        assert _json_text.decode(expected.encode()) == value


@pytest.mark.parametrize("data", [b" [1]", b"[1]\r\n", b"\xef\xbb\xbf[1]", "[1]".encode("utf-16")])
def test_json_is_read_as_people_save_it(data):
    assert _json_text.decode(data) == [1]


@pytest.mark.parametrize("data", [b"", b"[1] [2]", b'{"a": }', b"\xff"])
def test_bad_json_is_a_value_error(data):
    with pytest.raises(ValueError):
        _json_text.decode(data)
