"""The base of stored results. A field with a default is left out of the JSON while it has that value."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from aiperf_runner.measure.figures import Json


class Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
