import json

import pytest
import yaml
from hypothesis import given, settings
from typer.testing import CliRunner

from aiperf_operator_cli.main import app
from test.utils.manifests import edit, manifest, odd_manifests

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.timeout(60)]

VALID = """\
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfJob
metadata:
  name: demo
spec:
  benchmark:
    endpoint:
      urls: [http://server:8000]
    model: llama  # a comment
    dataset: {type: synthetic}
    warmup: &phase
      type: concurrency
      requests: 5
    profiling:
      <<: *phase
      concurrency: 2
"""
OTHER = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
DEEP_ALIASES = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


def validate(content=None, *arguments):
    result = CliRunner().invoke(app, ["validate", "-o", "json", *(arguments or "-")], input=content)
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["valid"])
    return report


@pytest.mark.parametrize(
    "content",
    [
        VALID,
        VALID.replace("\n", "\r\n").encode("utf-8-sig"),
        VALID.encode("utf-16"),
        f"---\n# nothing\n---\n{OTHER}---\n{VALID}---\n",
        json.dumps(manifest(), indent="\t"),
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [manifest()]}),
    ],
    ids=["clean", "crlf-bom", "utf-16", "mixed", "json", "list"],
)
def test_files_as_people_save_them(content):
    report = validate(content)
    assert (report["checked"], report["errors"], report["warnings"]) == (1, [], [])


def test_both_layers_report_at_once_with_lines():
    text = VALID.replace("concurrency: 2", "grace_period: 2") + '  cancel: "false"\n  random_seed: 1\n'
    errors = validate(f"{OTHER}---\n{text}")["errors"]
    assert [(error["line"], error["layer"], error["path"]) for error in errors] == [
        (20, "operator", "spec.benchmark.profiling.gracePeriod"),
        (21, "admission", "spec.cancel"),
        (22, "admission", "spec.random_seed"),
    ]
    assert errors[2]["message"] == "unknown field. Did you mean randomSeed?"


@pytest.mark.parametrize(
    "changes",
    [
        {"spec.benchmark.endpoint.path": "v1"},
        {"spec.benchmark.endpoint.timeout": -1},
        {"spec.sweep": {}},
        {"apiVersion": "aiperf.nvidia.com/v1"},
        {"kind": "AiperfJob"},
        {"metadata.name": "Demo"},
    ],
    ids=str,
)
def test_one_mistake_is_one_error(changes):
    (error,) = validate(yaml.safe_dump(edit(manifest(), changes)))["errors"]
    assert error["layer"] == "admission"


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (VALID + "      concurrency: 3\n", 17, "duplicate key 'concurrency', first given on line 16"),
        (VALID + '  image: "hunter2\n', 18, "from line 17"),
        (VALID + "  image: *hunter2\n", 17, "alias"),
        (VALID + "  image: !hunter2 a\n", 17, "tag"),
        (VALID + "\timage: hunter2\n", 17, "tabs"),
        (VALID + "      requests: {{ hunter2 }}\n", 17, "put a template in quotes"),
        (VALID + "      duration: .inf\n", 17, "write inf"),
        ((VALID + "# hunter2 é\n").encode("latin-1"), 17, "save it as UTF-8"),
        ("```yaml\n" + VALID, 1, "Markdown fence"),
        (VALID.replace("apiVersion: ", "apiVersion:\xa0"), 2, "no-break space"),
        (BOMB, 19, "aliases are expanded"),
        (DEEP_ALIASES, 101, "nested more than"),
        ("[" * 10**6, 1, "nest"),
        ("a: &a [*a]", 1, "alias"),
        ("#" * 2**24 + "\n", 0, "larger than 16 MiB"),
        (OTHER, 0, "holds no AIPerfJob"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_unusable_file_is_refused_without_quoting_it(content, line, cause):
    (error,) = validate(content)["errors"]
    assert cause in error["message"]
    assert error["line"] == line
    assert "hunter2" not in error["message"]


def test_yaml_surprises_and_notes_are_warnings():
    report = validate(VALID.replace("      requests: 5\n", "") + "  variables: {n: 1}\n")
    assert report["valid"]
    assert [warning["line"] for warning in report["warnings"]] == [16, 11, 13]
    assert "reads the key n as false" in report["warnings"][0]["message"]


def test_folders_and_missing_files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in {
        "a.yaml": VALID,
        "sub/b.yml": VALID + "  image: ' '",
        "c.txt": "[",
        ".d.yaml": "[",
    }.items():
        (tmp_path / name).write_text(text)
    result = CliRunner().invoke(app, ["validate", str(tmp_path), str(tmp_path / "gone.yaml")])
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        f"{tmp_path}/sub/b.yml:17: error: AIPerfJob/demo: spec.image: must not be blank. "
        "Name an image, or remove it to use the default.",
        f"{tmp_path}/gone.yaml: error: cannot be read: No such file or directory",
        "Invalid (resources: 2, errors: 2, warnings: 0)",
    ]


def test_a_sweeps_variations_are_checked():
    sweep = manifest("AIPerfSweep")
    assert validate(yaml.safe_dump(sweep))["valid"]
    (error,) = validate(yaml.safe_dump(edit(sweep, {"spec.sweep.parameters.concurrency": [1, 0]})))["errors"]
    assert error["layer"] == "operator"
    assert "concurrency" in error["path"] + error["message"]


@settings(max_examples=300)
@given(odd_manifests("AIPerfJob") | odd_manifests("AIPerfSweep"))
def test_any_manifest_gets_a_verdict_with_lines(resource):
    text = yaml.safe_dump(resource)
    report = validate(text)
    assert report["checked"] == 1
    assert all(1 <= error["line"] <= text.count("\n") for error in report["errors"])
