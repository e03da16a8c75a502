"""Find a model in genai-prices under any of the names that gateways and clouds give it."""

import re

# genai-prices takes a third of a second to load.
lazy from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
lazy from genai_prices.types import ModelInfo

_BEDROCK_ID = re.compile(r"[a-z]\.[a-z]")
_PREFIX = re.compile("[/:]")


def listings(name: str, provider: str = "") -> list[ModelInfo]:
    """Return the model as `provider` lists it, or else as each provider does that serves this name."""
    providers = get_snapshot().providers
    shown = find_provider_by_id(providers, provider)
    if shown and (model := shown.find_model(name)):
        return [model]
    found = [
        model
        for each in providers
        # Bedrock's entries also match the plain names of models, which it does not accept.
        if (each.id != "aws" or _BEDROCK_ID.search(name)) and (model := each.find_model(name))
    ]
    prefix, *rest = _PREFIX.split(name, maxsplit=1)
    if rest and find_provider_by_id(providers, prefix):  # groq/llama-3.1-8b-instant
        return found + listings(rest[0], prefix)
    if "/" in name and not found:  # an ARN, a resource path, or a gateway's own prefix
        return listings(name.partition("/")[2], provider)
    if not found and _BEDROCK_ID.search(name) and ":" not in name:  # its OpenAI endpoint drops the version
        return listings(f"{name}-v1:0", provider) or listings(f"{name}-1:0", provider)
    return found
