"""Whole replies. Those in replies.jsonl are model-written and model-labelled, each with its reason."""

import json
import pickle
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from anthropic.types.beta import BetaUsage
from botocore.session import get_session
from botocore.validate import ParamValidator
from google.genai.types import GenerateContentResponse
from langchain_core.messages import AIMessage
from pydantic import TypeAdapter
from pydantic_ai import ModelResponse

from guard import Guard, Policy, RunStopped, Usage

LINES = Path(__file__).with_name("replies.jsonl").read_text(encoding="utf-8").splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}


def check(usage, case):
    assert (usage.tokens, usage.estimated) == (case["tokens"], False)
    assert usage.nanodollars() == (None if case["cost"] is None else round(case["cost"] * 1e9))


def named(*prefixes):
    return [name for name in CASES if name.startswith(prefixes)]


@pytest.mark.parametrize("name", CASES)
def test_a_reply_has_its_billed_tokens_and_cost(name):
    case = CASES[name]
    usage = Usage.of(case["reply"], model=case.get("model"))
    check(usage, case)
    check(Usage.of(case["reply"], model=case.get("model"), price=True), case)
    check(Usage.of_call(case["reply"], "A question.", model=case.get("model")), case)
    check(usage.priced(usage.model), case)
    check(pickle.loads(pickle.dumps(usage)), case)


@pytest.mark.parametrize("name", named("openai", "anthropic", "gemini", "cohere", "groq", "stated"))
def test_objects_read_as_dicts_do(name):
    case = CASES[name]
    reply = json.loads(json.dumps(case["reply"]), object_hook=lambda fields: SimpleNamespace(**fields))
    check(Usage.of(reply, model=case.get("model")), case)


def anthropic_reply(reply):
    return SimpleNamespace(model=reply["model"], usage=BetaUsage.construct(**reply["usage"]))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        *((name, anthropic_reply) for name in named("anthropic,")),
        *((name, GenerateContentResponse.model_validate) for name in named("gemini")),
        *((name, AIMessage.model_validate) for name in named("langchain")),
        *((name, TypeAdapter(ModelResponse).validate_python) for name in named("pydantic ai")),
    ],
)
def test_the_sdks_own_types(name, build):
    check(Usage.of(build(CASES[name]["reply"])), CASES[name])


def test_a_converse_stream_in_the_shape_that_botocore_gives():
    case = CASES["bedrock converse, one-hour cache write"]
    events = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Done."}}},
        {"metadata": {"usage": case["reply"]["usage"], "metrics": {"latencyMs": 1}}},
    ]
    shape = get_session().get_service_model("bedrock-runtime").shape_for("ConverseStreamOutput")
    assert not any(ParamValidator().validate(event, shape).has_errors() for event in events)
    check(Usage.of(events, model=case["model"]), case)


def test_a_cohere_stream():
    case = CASES["cohere"]
    events = [{"type": "message-start"}, {"type": "message-end", "delta": {"usage": case["reply"]["usage"]}}]
    check(Usage.of(events, model=case["model"]), case)


@pytest.mark.parametrize("name", ["openai priority tier", "anthropic, advisor", "anthropic, web searches"])
def test_surcharges_survive_json(name):
    sent = json.dumps(asdict(Usage.of(CASES[name]["reply"])))
    check(Usage(**json.loads(sent)), CASES[name])


def test_a_run_is_charged_the_bill_and_an_unknown_surcharge_ends_it():
    turn = Guard.from_url("memory://").start("r", Policy(max_cost=1)).begin()
    assert turn.finish(usage=Usage.of(CASES["anthropic, advisor"]["reply"])).cost == 0.0259
    turn = Guard.from_url("memory://").start("r", Policy(max_cost=1)).begin()
    with pytest.raises(RunStopped, match="failed/unpriced"):
        turn.charge(Usage.of(CASES["fast mode with no known price"]["reply"]))


@pytest.mark.parametrize("figure", [-1, 1.5, "9", True, float("nan"), float("inf")])
def test_a_bad_count_is_refused_by_name(figure):
    with pytest.raises(ValueError, match="prompt_tokens must be a whole number"):
        Usage.of({"usage": {"prompt_tokens": figure, "completion_tokens": 1}})
