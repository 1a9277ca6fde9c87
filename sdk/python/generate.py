"""Writes src/unless/wire.py from the OpenAPI document. With --check, it only says whether that file is current."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

HERE = Path(__file__).parent
DOCUMENT = HERE / "../../server/openapi.json"
OUTPUT = HERE / "src/unless/wire.py"
REF = "#/components/schemas/"

HEADER = '''"""The server's answers. generate.py writes this file from server/openapi.json, so do not edit it.

That document describes every field. A payload here is raw JSON, which its kind's `decode` reads.
"""'''

OPTIONS = [
    "--input-file-type=openapi",
    "--output-model-type=msgspec.Struct",
    "--target-python-version=3.11",
    "--enum-field-as-literal=all",
    "--keyword-only",
    "--strict-nullable",
    "--use-schema-description",
    "--use-single-line-docstring",
    "--disable-future-imports",
    "--no-formatters",
    '--type-overrides={"Time": "unless._values.Time", "Payload": "msgspec.Raw"}',
    f"--custom-file-header={HEADER}",
]

# The generator has no option for these. Every optional field has a default, so none is ever UNSET.
REPLACEMENTS = {
    "(Struct, kw_only=True)": "(Struct, frozen=True, kw_only=True)",
    "Raw | UnsetType = UNSET": "Raw = field(default_factory=Raw)",
    " | UnsetType": "",
    "field_: str | None = field(name='field', default=None)": "field: str | None = None",
}


class Answers:
    """The schemas that answers use, in the form in which the client reads them.

    They have no limits on lengths or numbers, since an answer must not be refused for those.
    """

    def __init__(self, document: Schema) -> None:
        self._source: dict[str, Schema] = document["components"]["schemas"]
        self.schemas: dict[str, Schema] = {"Time": {"type": "string"}, "Payload": {"type": "string"}}
        self._add("Problem")
        self._add("StreamEvent")
        self._add("BulkReport")
        for path, operations in document["paths"].items():
            for operation in operations.values():
                for status, response in operation["responses"].items():
                    content = response.get("content", {}).get("application/json")
                    if content and status.startswith("2") and path.startswith("/v1/"):
                        self._type(content["schema"])

    def _add(self, name: str) -> None:
        if name in self.schemas:
            return
        source = self._source[name]
        if "properties" not in source:
            self.schemas[name] = {"type": "string", "enum": source["enum"]}
            return
        required = source.get("required", [])
        fields = {key: self._field(key, field, key in required) for key, field in source["properties"].items()}
        self.schemas[name] = {**source, "properties": fields}

    def _field(self, name: str, source: Schema, required: bool) -> Schema:
        field = self._type(source)
        if source.get("nullable"):
            field["nullable"] = True
        if required or field.get("$ref") == REF + "Payload":
            return field
        if field.get("type") == "array":
            return {**field, "default": []}
        # The server leaves out a flag that is false, but leaves out `handled` when it does not know.
        if field.get("type") == "boolean" and name != "handled":
            return {**field, "default": False}
        return {**field, "nullable": True, "default": None}

    def _type(self, source: Schema) -> Schema:
        if "allOf" in source:
            [only] = source["allOf"]
            return self._type(only)
        if "$ref" in source:
            name = source["$ref"].removeprefix(REF)
            if name != "Payload" and not self._source[name].keys() & {"properties", "enum"}:
                return self._type(self._source[name])
            self._add(name)
            return {"$ref": REF + name}
        if source.get("format") == "date-time":
            return {"$ref": REF + "Time"}
        if "properties" in source:
            raise ValueError(f"an object in an answer needs a schema with a name: {source}")
        plain: Schema = {key: source[key] for key in ("type", "enum") if key in source}
        inner: Schema = {key: self._type(source[key]) for key in ("items", "additionalProperties") if key in source}
        return plain | inner


def run(module: str, arguments: list[str], text: str) -> str:
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", cwd=HERE, check=True).stdout


def generate() -> str:
    document = json.loads(DOCUMENT.read_bytes())
    schemas = Answers(document).schemas
    # An error's code is open, so that a new one does not hide its detail.
    del schemas["Problem"]["properties"]["code"]["enum"]
    # The cursor comes as the id of the event's message.
    schemas["StreamEvent"]["properties"]["cursor"] = {"type": "string", "default": ""}
    schemas["EventType"] = schemas["Event"]["properties"]["type"]
    for name in ("Event", "StreamEvent"):
        schemas[name]["properties"]["type"] = {"$ref": REF + "EventType"}

    answers = {"openapi": document["openapi"], "info": document["info"], "components": {"schemas": schemas}}
    code = run("datamodel_code_generator", OPTIONS, json.dumps(answers))
    for old, new in REPLACEMENTS.items():
        code = code.replace(old, new)
    as_output = ["--quiet", "--stdin-filename", str(OUTPUT)]
    code = run("ruff", ["check", "--fix-only", *as_output], code)
    return run("ruff", ["format", *as_output], code)


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: generate.py [--check]")
    if not sys.argv[1:]:
        OUTPUT.write_text(generate(), encoding="utf-8")
    elif OUTPUT.read_text(encoding="utf-8") != generate():
        sys.exit("wire.py is out of date: run 'python generate.py' in sdk/python")
