import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_runner.dataset.convert import Use, open_dataset
from aiperf_runner.dataset.rows import BadDataset

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]

CHAT = Use(None, None, "chat", replays=False)
REPLAY = Use(None, None, "chat", replays=True)
PROMPTS = ["Name three rivers, please.", 'Qu\N{LATIN SMALL LETTER E WITH ACUTE} es "esto"?']
TEXTS = [{"text": each} for each in PROMPTS]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def read(tmp_path):
    def read(name, content, use=CHAT):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        dataset = open_dataset(tmp_path / name, use)
        return dataset and (dataset.format, list(dataset))

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines(TEXTS)),
        ("a.jsonl", lines({"prompt": each, "id": 7} for each in PROMPTS)),
        ("a.jsonl", lines({"messages": [user(each)]} for each in PROMPTS)),
        (
            "a.jsonl",
            lines({"custom_id": "1", "body": {"model": "x", "messages": [user(p)]}} for p in PROMPTS),
        ),
        (
            "a.json",
            json.dumps([{"conversations": [{"from": "human", "value": p}]} for p in PROMPTS], indent=2),
        ),
        ("a.json", json.dumps(PROMPTS)),
        ("a.txt", "\n\n".join(PROMPTS)),
        ("a.csv", table([["id", "Prompt"], *enumerate(PROMPTS)])),
        ("a.csv", table([["My prompts"], [], ["id", "prompt"], *enumerate(PROMPTS), ["", ""]], ";")),
        ("a.tsv", table([["id", "text"], *enumerate(PROMPTS)], "\t").encode("utf-16")),
        ("a.jsonl", lines(TEXTS).replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("a.jsonl.gz", gzip.compress(lines(TEXTS).encode(), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_prompts_are_the_same_however_they_were_saved(read, name, content):
    assert read(name, content) == ("single_turn", TEXTS)


def test_a_folder_holds_one_prompt_in_each_file(tmp_path):
    for number, prompt in enumerate(PROMPTS):
        (tmp_path / f"{number}.txt").write_text(prompt + "\n", "utf-8")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    assert list(open_dataset(tmp_path, CHAT)) == TEXTS


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")).map(str.strip), max_size=5))
def test_any_text_survives_a_spreadsheet(tmp_path_factory, texts):
    texts = [f"<{each}>" for each in texts] + ["last"]
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_bytes(table([["n", "prompt"], *enumerate(texts)]).encode("utf-8-sig"))
    assert [row["text"] for row in open_dataset(path, CHAT)] == texts


def test_a_chat_is_sent_with_its_history_and_without_its_answer(read):
    history = [user("Hi"), {"role": "assistant", "content": "Hello"}, user("Why?")]
    row = {
        "body": {"messages": [*history, {"role": "assistant", "content": "So."}], "max_tokens": 9, "seed": 1}
    }
    expected = {"messages": history, "output_length": 9, "extra": {"seed": 1}}
    assert read("a.jsonl", lines([row])) == ("mooncake_trace", [expected])


def test_a_sharegpt_conversation_is_played_turn_by_turn(read):
    said = [("human", "Hi"), ("gpt", "Hello"), ("human", "Why?"), ("gpt", "So.")]
    row = {"conversations": [{"from": who, "value": text} for who, text in said]}
    assert read("a.jsonl", lines([row])) == ("multi_turn", [{"turns": [{"text": "Hi"}, {"text": "Why?"}]}])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b"\n', "line 3 is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "a private prompt"}', "line 2 has no prompt.*it has txt$"),
        ("a.jsonl", '{"text": " "}', "line 1 has an empty text"),
        ("a.jsonl", '{"text": "a", "max_tokens": 0}', "line 1 has the max_tokens 0"),
        ("a.jsonl", "", "no rows"),
        ("a.json", '[{"text": "a"}, 3]', "row 2 is neither text nor"),
        ("a.csv", "id,prompt\n1,a,b\n", "line 2 has more cells"),
        ("a.csv", "prompt\ncaf\N{LATIN SMALL LETTER E WITH ACUTE}\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("a.csv", 'prompt;max_tokens\na;"1,024"\n', "line 2 .* ambiguous"),
        ("a.csv", "a,b\n1,2\n", "no header"),
        ("a.xlsx", "PK", "save its sheet as CSV"),
    ],
)
def test_the_wrong_row_is_named(read, name, content, cause):
    with pytest.raises(BadDataset, match=cause):
        read(name, content)


def trace(stamps):
    return lines({"timestamp": each, "input_length": 10, "output_length": 5} for each in stamps)


@pytest.mark.parametrize(
    "stamps", [[0, 0.5, 2.25, 60], range(0, 600, 2), [1.7e9, 1.7e9 + 5000], [1.7e18, 1.8e18]]
)
def test_a_trace_whose_unit_is_in_doubt_is_not_replayed(read, stamps):
    with pytest.raises(BadDataset, match=r"in doubt.*timestampUnit"):
        read("a.jsonl", trace(stamps), REPLAY)


@pytest.mark.parametrize(
    ("stamps", "unit", "milliseconds"),
    [
        ([0, 0.5, 60], "s", [0, 500, 60000]),
        ([0, 2, 4], "ms", [0, 2, 4]),
        ([0, 500, 60000], None, [0, 500, 60000]),
        (["1970-01-01T00:00:01Z", "1970-01-01 00:00:01.5"], None, [1000, 1500]),
    ],
)
def test_a_trace_is_replayed_in_milliseconds(read, stamps, unit, milliseconds):
    _, rows = read("a.jsonl", trace(stamps), Use(None, unit, "chat", replays=True))
    assert [row["timestamp"] for row in rows] == milliseconds


def test_a_format_that_only_the_engine_reads_is_left_to_it(read):
    assert read("a.jsonl", '{"chat_id": 1, "input_length": 5}') is None
    assert read("a.jsonl", '{"anything": 1}', Use("raw_payload", None, "chat", replays=False)) is None
