"""Amazon Bedrock's Converse API."""

from collections.abc import Sequence

from guard.providers._fields import count, field, has, items, latest, text
from guard.providers.bill import Bill, Tokens, modes, units


def is_reply(reply: object) -> bool:
    return has(field(reply, "usage"), "inputTokens", "outputTokens")


def is_event(event: object) -> bool:
    return has(event, "messageStart") or is_reply(field(event, "metadata"))


def assemble(events: Sequence[object]) -> object:
    return latest(events, "metadata")


def bill(reply: object) -> Bill:
    usage = field(reply, "usage")
    tokens = Tokens(
        count(usage, "inputTokens"),
        count(usage, "outputTokens"),
        count(usage, "cacheReadInputTokens"),
        count(usage, "cacheWriteInputTokens"),
    )
    writes = items(usage, "cacheDetails")
    for_an_hour = sum(count(write, "inputTokens") for write in writes if text(write, "ttl") == "1h")
    return Bill(
        tokens if is_reply(reply) else None,
        text(reply, "trace", "promptRouter", "invokedModelId"),  # only a router names the model
        "aws",
        units(cache_write_1h_tokens=for_an_hour),
        modes(
            service_tier=text(reply, "serviceTier", "type"), speed=text(reply, "performanceConfig", "latency")
        ),
    )
