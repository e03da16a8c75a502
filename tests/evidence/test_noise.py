"""What is noise in a result, and what is not."""

import json
import re
from datetime import date, datetime, timedelta
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guard import ToolResult, ToolRule
from guard._evidence import noise
from guard._evidence.digests import Rules
from guard._evidence.noise import without_noise

NOISE = [
    "at «2027-01-05T09:00:10Z», «2027-01-05 09:00:10,123» or «2027/01/05 09:00:10.5+01:00»",
    "[«05/Jan/2027:09:00:10 +0000»] build-«20270105T090010Z».log",
    "Tue, 05 Jan 2027 «09:00:10» GMT, or «9:05 PM»",
    "«09:00:10»: started",
    "2 tests remaining («0.42s»). No retries left. «1.2s», «0.3s» 5 items left",
    "beta «5s», ETA 3 min after «12s», retry in «30 seconds»",
    "«1.2s», «340 ms», «12µs», «1,200ms», «5 seconds»",
    "real\t«0m0.003s», for «1h 2m 3s», «2h30m» or «3h»",
    "job_«d23f0824-128b-4f33-8c5c-7fd0a6a3a450» at «0x7f3a9c01d2e4b5a6», commit «C91A3468B0B34AB9»",
    "killed (pid «4101»), PID «7»",
    "ts=«1767603610.5» took: «12» X-Request-Id: «req_birch»",
    "{'durationMs': «41», 'createdAt': «'yesterday'», 'traceID': «'a'», 'total_ms': «3», 'messageId': «5»}",
    r'"{\"updated_at\": «\"2027-01-05T09:00:10Z\"», \"log\": \"up\n«09:00:10» in\t«3s»\"}"',
    "«2027-01-05T09:00:10Z»",
    "checked:«2027-01-05T09:00:10Z» at «09:00:10UTC»",
    "«2027-01-05 09:00:10,123»:ERROR:root:refused, «09:00:10»:DEBUG",
    "\x1b[90m«09:00:10»\x1b[0m built in \x1b[1;32m«340ms»\x1b[0m",
    r'{"log":"\u001b[2m«9:05:01 PM»\u001b[22m"}',
    "«1.2 Seconds», «3 MINUTES», «5 Secs», after «30s», queued for «1980s»",
    "time:«09:00:10» started:«09:00:10.5Z»",
    "[«datetime.datetime(2027, 1, 5, 9, 0, 10, 123», tzinfo=datetime.timezone.utc), «datetime.time(9, 0»)]",
    "{'seen_at': «datetime.datetime(2027, 1, 5, 9, 0»), 'age': «datetime.timedelta(seconds=3)»}",
    '[{"text":"queued as «d23f0824-128b-4f33-8c5c-7fd0a6a3a450»","type":"text"}]',
]
NOT_NOISE = [
    "ETA 00:04:31, ETA in 5 min, ETA: 4 min, 31 sec; 5 minutes 3 seconds remaining; 4:31 left",
    "ETA 45 minutes, eta: 1h 2m 3s, 44 min remaining, 30 seconds left, 2 hours to go",
    """{"time_remaining": "45s", "timeLeft": "3 min"} Time left: about 5 minutes""",
    "the 1980s, early 2010s, the 80s, mid-90s, late 60s, 3 SEC filings, 5 MS",
    "aa:bb:cc:11:22:33, fe80::12:34:56, 2001:db8:abcd:12:34:56, app.py:7:12:34:56",
    "datetime.date(2027, 1, 5), datetime.datetime(year, 1, 1)",
    '[{"text":"d23f0824-128b-4f33-8c5c-7fd0a6a3a450","type":"text"}]',
    "{'type': 'input_text', 'text': 'c91a3468b0b34ab9'}",
    '{"content":[{"text":"c91a3468b0b34ab9"}],"isError":false,"structuredContent":{"result":"c91a3468b0b34ab9"}}',
    "40% done, 12 of 30, 1767603610, 4111111111111111, 0.1234567890123456, 1.2345678901234567e-05",
    "due 2027-01-05, or 05/01/2027",
    "app.py:12:34: error, main.ts:12, src/ts: 3, localhost:22:10, 00:11:22:33:44:55, 25:61",
    "5 sheep, 500m, k8s, v1.2s, 3 hosts, \x1b[31m red",
    "commit c91a346, rapid 5, Pid",
    '{"format": "a", "items": 3, "id": 7, "status": 1, "finished_at": null, "duration": {}, "At": 3}',
    "c91a3468b0b34ab9e34a423cdbfc45b091082ee7\n",
    '"d23f0824-128b-4f33-8c5c-7fd0a6a3a450"',
    '{"output":"d23f0824-128b-4f33-8c5c-7fd0a6a3a450"}',
    r'{"result":"c91a3468b0b34ab9e34a423cdbfc45b091082ee7\n"}',
    "app.py:1204:34, fe80::12:34, 10:20:abcd::1",
    "1s 2s 3s 4s 5s 6s",
    "1s 2s 09:00 09:01 pid 1 pid 2",
    "",
]


def gist(result, error=None, arguments=None, rules=None):
    [fields] = Rules(rules or {}, {}).digests([ToolResult("tool", arguments, result, error)])
    return fields.get("gist", fields["evidence"])


@pytest.mark.parametrize("marked", NOISE)
def test_noise_is_left_out(marked):
    assert without_noise(re.sub("[«»]", "", marked)) == re.sub("«.*?»", "\0", marked)


@pytest.mark.parametrize("text", NOT_NOISE)
def test_all_else_stays(text):
    assert without_noise(text) is text


def test_only_the_ends_of_a_long_text_are_searched():
    filler = "é " * 1000
    assert without_noise(f"1s {filler} 2s {filler} 30s") == f"\0 {filler} 2s {filler} \0"


@pytest.mark.parametrize("word", ["12 sheep", "app.py:12:34", "k8s"])
def test_a_word_that_an_edge_cuts_does_not_become_noise(word):
    for padding in range(noise.EDGE - len(word) - 1, noise.EDGE + 1):
        text = f"{' ' * padding}{word}{' ' * 50}{word}{' ' * padding}"
        assert without_noise(text) is text


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*re.split("[«» ]", " ".join(NOISE + NOT_NOISE)), *" :=.é"])).map("".join))
def test_the_quick_engine_misses_nothing_that_the_slow_one_finds(text):
    for kind in noise._KINDS:
        if noise._compiled(kind).search(text):
            assert noise._may_match(kind)(text)
            assert noise._may_match(noise._ANY_KIND)(text)


@pytest.mark.parametrize(
    "shape",
    [
        lambda n, state: {"state": state, "ms": n},
        lambda n, state: json.dumps({"log": f"{state}\n{n} ms"}),
        lambda n, state: {"rows": [state] * 5000, "took": n},
        lambda n, state: f"{state} in {n}s".encode(),
        lambda n, state: {"body": b"\xff" + state.encode(), "ms": n},
        lambda n, state: [state, datetime(2027, 1, 5, 9, n), timedelta(n), UUID(int=n)],
        lambda n, state: [date(2027, 1, len(state)), f"{n}s"],
    ],
)
def test_a_gist_changes_with_the_content_and_not_with_the_noise(shape):
    assert gist(shape(1, "open")) == gist(shape(22, "open")) != gist(shape(1, "closed"))


def test_a_value_with_no_stable_form_is_not_taken_for_noise():
    assert gist([object(), "1s"]) != gist([object(), "1s"])


def test_noise_stays_in_arguments():
    assert gist("ok", arguments={"ms": 1}) != gist("ok", arguments={"ms": 2})


def test_a_tool_rule_applies_to_the_gist_too():
    rules = {"tool": ToolRule(ignore_result=["nonce"])}
    assert gist({"nonce": 1, "ms": 1}, rules=rules) == gist({"nonce": 2, "ms": 2}, rules=rules)


@pytest.mark.parametrize(
    ("size", "code", "has_arguments"), [(63, "failed", True), (64, "failed", False), (64, "not_found", True)]
)
def test_a_failure_has_its_arguments_in_its_gist_only_if_its_output_says_little(size, code, has_arguments):
    assert (gist("x" * size, code, "a") != gist("x" * size, code, "b")) == has_arguments


def test_an_exception_is_output_with_noise_in_it():
    def raised(n, kind=OSError):
        return gist(
            None, kind(f"the upstream server closed the connection before it answered, after {n} ms"), n
        )

    assert raised(1) == raised(2) != raised(1, ValueError)
