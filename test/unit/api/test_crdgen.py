import pytest
from pydantic import Field

from aiperf_operator.api.job_spec import AIPerfJobSpec
from aiperf_operator.api.schema import KINDS, VALIDATIONS, Kind, declared_rules, resource_schema
from aiperf_operator.api.server import ServerSpec
from aiperf_operator.api.tuning import TunedServerSpec
from aiperf_operator.crdgen.__main__ import main
from test.conftest import ROOT

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def nodes(schema, path=""):
    yield path, schema
    for key, child in schema.get("properties", {}).items():
        yield from nodes(child, f"{path}.{key}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from nodes(schema[key], f"{path}[]")


def rules_of(kind):
    return {rule["rule"] for _, node in nodes(resource_schema(kind)) for rule in node.get(VALIDATIONS, ())}


def test_the_generated_files_are_current():
    assert main(["--check", "--root", str(ROOT)]) == 0


def test_check_mode_notices_a_stale_file_and_leaves_it(tmp_path):
    root = ["--root", str(tmp_path)]
    main(root)
    assert main(["--check", *root]) == 0
    (tmp_path / "docs/api-reference.md").write_text("old")
    assert main(["--check", *root]) == 1
    assert (tmp_path / "docs/api-reference.md").read_text() == "old"


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_field_is_described_and_none_is_defaulted(kind):
    for path, node in nodes(resource_schema(kind)):
        assert "default" not in node
        assert node.get("description") or path.endswith("[]") or path.startswith(".metadata"), path


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_kind_has_every_rule_but_the_other_kinds_own(kind):
    others = {rule.cel for other in KINDS.values() if other is not kind for rule in other.spec.rules}
    if kind.name == "AIPerfJob":  # which cannot copy a server
        others |= {rule.cel for rule in TunedServerSpec.rules if rule not in ServerSpec.rules}
    assert set(declared_rules()) - rules_of(kind) == others


def test_a_new_field_is_immutable_without_being_listed():
    class Extended(AIPerfJobSpec):
        new_knob: int = Field(0, description="New.")

    rules = rules_of(Kind("AIPerfJob", "", (), Extended, KINDS["AIPerfJob"].status, ()))
    assert (
        "has(oldSelf.newKnob) == has(self.newKnob) && (!has(self.newKnob) || oldSelf.newKnob == self.newKnob)"
        in rules
    )
