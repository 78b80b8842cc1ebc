"""The results of one compiler, kept as a line of JSON for each test run, and the summary of both compilers'."""

import collections
import json

FAILURES = ("failed", "crashed", "timed out")


class Results:
    def __init__(self, path):
        self.path = path
        rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        self.rows = {row["test"]: row for row in rows}  # a test's last result counts

    def add(self, test, outcome, reason="", **details):
        self.rows[test] = {"test": test, "outcome": outcome, "reason": reason, **details}
        with self.path.open("a") as file:
            file.write(json.dumps(self.rows[test]) + "\n")

    def outcome(self, test):
        return self.rows[test]["outcome"] if test in self.rows else "not run"

    def has_failed(self, test):
        return self.outcome(test) in FAILURES

    def unfinished(self, tests):
        return [test for test in tests if test not in self.rows] + [test for test in tests if self.has_failed(test)]


def _counts(tests, results):
    counts = collections.Counter(map(results.outcome, tests))
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


def _list_failures(heading, tests, results):
    """A line for each test function, with its first failing case."""
    functions = collections.defaultdict(list)
    for test in sorted(tests):
        functions[test.partition("[")[0]].append(test)
    if tests:
        print(f"{heading}: {len(tests)}")
    for first, *others in functions.values():
        more = f" and {len(others)} more" if others else ""
        print(f"  {first}{more}: {results.rows[first]['reason'][:160]}")


def summarise(tests, ours, theirs):
    """Print the summary, and say whether all is well."""
    failed = [test for test in tests if ours.has_failed(test)]
    # Triton compiles more slowly, so running out of time there says nothing about the test.
    shared = {test for test in failed if theirs.outcome(test) in ("failed", "crashed")}
    own = {test for test in failed if theirs.outcome(test) == "passed"}
    _list_failures("Fail under Triton too", shared, ours)
    _list_failures("Fail, with no verdict from Triton", set(failed) - shared - own, ours)
    _list_failures("Fail, and pass under Triton", own, ours)
    passed = [ours.rows[test] for test in tests if ours.outcome(test) == "passed"]
    if launches := [row["launches"] for row in passed if "launches" in row]:
        print(f"Launches: {sum(launches)}, by {sum(map(bool, launches))} of the {len(launches)} tests that pass")
    if theirs.rows:
        print(f"Triton: {_counts(tests, theirs)}")
    print(f"Tilewright: {_counts(tests, ours)}, of {len(tests)}")
    return bool(tests) and len(shared) == len(failed) and all(test in ours.rows for test in tests)
