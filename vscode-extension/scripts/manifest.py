"""Prints the manifest to ship: package.json, with the server's version and the schema of its launch keys."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gpu_dap import __version__
from gpu_dap.model.borrowed import Borrowed
from gpu_dap.model.config import Config
from gpu_dap.session.checks import DESCRIPTIONS


class EditorSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """An optional key is left out rather than null, and completion would insert that default."""
        inner = schema["schema"]
        if schema.get("default") is None and inner["type"] == "nullable":
            return self.generate_inner(inner["schema"])
        return super().default_schema(schema)


def inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """VS Code merges each debugger's keys into one schema, in which our references would dangle."""
    if isinstance(schema, list):
        return [inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: inlined(value, definitions) for key, value in schema.items()}


def launch_keys() -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for model in (Config, Borrowed):
        schema = model.model_json_schema(schema_generator=EditorSchema)
        keys |= inlined(schema["properties"], schema.get("$defs", {}))
    keys["processId"] |= {"type": ["integer", "string"], "default": "${command:pickProcess}"}
    checks = keys["check"]["items"]
    checks["enumDescriptions"] = [DESCRIPTIONS[name][1] for name in checks["enum"]]
    # The extension acts on this one itself.
    keys["pipeTransport"] = {
        "type": "object",
        "description": "Starts the adapter through `pipeProgram` and `pipeArgs`, like `gpu-dap.adapterCommand`.",
    }
    return keys


def manifest() -> dict[str, Any]:
    package: dict[str, Any] = json.loads((Path(__file__).parent.parent / "package.json").read_text(encoding="utf-8"))
    keys, contributes = launch_keys(), package["contributes"]
    contributes["debuggers"][0]["configurationAttributes"] = {
        request: {"properties": keys} for request in ("launch", "attach")
    }
    contributes["configuration"]["properties"]["gpu-dap.launchDefaults"]["properties"] = keys
    del package["scripts"], package["prettier"], package["devDependencies"]
    return package | {"version": __version__, "files": ["**"]}


if __name__ == "__main__":
    print(json.dumps(manifest(), indent=2))
