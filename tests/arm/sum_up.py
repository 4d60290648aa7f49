"""Sums up GoogleTest's JSON files. Fails if a test did, or if too few of MPI's arguments are known.

    sum_up.py FILE...
"""
import json
import sys
from pathlib import Path

LEAST_KNOWN = 0.85

tests = [each for name in sys.argv[1:] for suite in json.loads(Path(name).read_text())["testsuites"]
         for each in suite["testsuite"]]
failed = [each for each in tests if each.get("failures")]
skipped = [each for each in tests if each["result"] == "SKIPPED"]
answers = [value for each in tests for value in each.values() if value in ("known", "unknown")]
for each in failed:
    print(f"FAILED {each['classname']}.{each['name']}")
print(f"{len(tests)} tests: {len(failed)} failed, {len(skipped)} skipped. "
      f"{answers.count('known')} of {len(answers)} arguments were known.")
sys.exit(1 if failed or answers.count("known") < LEAST_KNOWN * len(answers) else 0)
