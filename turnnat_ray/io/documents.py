"""JSON files with a declared shape."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.settings import explain


class Document(BaseModel):
    """A typed JSON object. A field that is added later needs a default, so that old files open.

    A field with a default is written only once it has been set.
    """

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def read(cls, location: str) -> Self:
        """Return a file's content, or raise an `InputError` that says what is wrong with it."""
        try:
            return cls.model_validate(storage.read_json(location, storage.MAX_WHOLE_FILE_MB))
        except ValidationError as error:
            raise InputError(f"{location} is damaged: {explain(error)[:200]}") from None

    def to_json(self) -> dict[str, Any]:
        """Return the fields as plain dicts and lists."""
        return self.model_dump(mode="json", exclude_unset=True)

    def write(self, location: str) -> None:
        """Write the file, whole or not at all."""
        storage.write_json(location, self.to_json())
