"""Check a RayJob against KubeRay's schema, and refuse keys that Kubernetes would drop.

    python tools/check_rayjob.py ray.io_rayjobs.yaml [deploy/rayjob.yaml]

The first file is the custom resource definition. KubeRay's source has it under
ray-operator/config/crd/bases/, and `kubectl get crd rayjobs.ray.io -o yaml` prints a cluster's.
Rules that the schema states in CEL are not checked.
"""

import argparse
import sys
from pathlib import Path

import yaml
from jsonschema import Draft4Validator


def closed(schema):
    """Return a schema whose objects take only the keys that they list."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {key: closed(one) for key, one in schema["properties"].items()}
        if not schema.get("x-kubernetes-preserve-unknown-fields"):
            schema.setdefault("additionalProperties", False)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = closed(schema[key])
    return schema


def problems(definition, job):
    spec = definition["spec"]
    schemas = {
        (f"{spec['group']}/{one['name']}", spec["names"]["kind"]): one["schema"]["openAPIV3Schema"]
        for one in spec["versions"]
        if one["served"]
    }
    if (kind := (job.get("apiVersion"), job.get("kind"))) not in schemas:
        return [f"the definition has no {kind[1]} in {kind[0]}"]
    errors = Draft4Validator(closed(schemas[kind])).iter_errors(job)
    return sorted(f"{error.json_path}: {error.message}" for error in errors)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("definition", type=Path)
    default = Path(__file__).parents[1] / "deploy" / "rayjob.yaml"
    parser.add_argument("job", type=Path, nargs="?", default=default)
    given = parser.parse_args()
    found = problems(*(yaml.safe_load(file.read_text()) for file in (given.definition, given.job)))
    print("\n".join(found) or f"{given.job} fits the schema")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
