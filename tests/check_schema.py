"""check_schema.py SCHEMA REPORTS: validates a JSON list of reports.

The published schema allows keys that it does not name, since later releases may add some. Here they
are refused, so that no key goes undocumented.
"""

import json
import sys

import jsonschema


def refuse_unknown_keys(node):
    if "properties" in node:
        node.setdefault("additionalProperties", False)
    return node


with open(sys.argv[1]) as schema_file, open(sys.argv[2]) as reports_file:
    schema = json.load(schema_file, object_hook=refuse_unknown_keys)
    for report in json.load(reports_file):
        jsonschema.validate(report, schema)
