import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller_runtime.decoding import read_list
from controller_runtime.errors import TransportError

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

text = st.text('{}[],"\\é😀:') | st.just('"items":[')
objects = st.lists(
    st.dictionaries(st.sampled_from(["items", "a"]), text | st.lists(st.dictionaries(text, text)))
)


async def chunked(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]


@given(objects, st.integers(1, 40), st.booleans(), st.sampled_from([(",", ":"), (", ", ": ")]))
async def test_items_arrive_whole_however_the_reply_is_cut(items, size, metadata_last, separators):
    reply = {"metadata": {"resourceVersion": "7"}, "items": items}
    body = json.dumps(reply, sort_keys=metadata_last, separators=separators, ensure_ascii=False).encode()
    found = []
    assert await read_list(chunked(body, size), found.append) == {"resourceVersion": "7"}
    assert found == items


async def test_a_reply_that_breaks_off_is_no_list():
    with pytest.raises(TransportError):
        await read_list(chunked(b'{"metadata":{},"items":[{"a":1},{"a"', 8), print)


@pytest.mark.parametrize("size", [7, 2500, 10**6])
async def test_an_item_too_deep_to_parse_spoils_no_other(size):
    deep = b'{"name":"]\\"[","x":' + b"[" * 3000 + b'"]"' + b"]" * 3000 + b"}"
    found = []
    await read_list(chunked(b'{"metadata":{},"items":[{"name":1},%s,{"name":3}]}' % deep, size), found.append)
    assert [each["name"] for each in found] == [1, ']"[', 3]
