"""Read what the providers' SDKs say of a call beside its reply."""

from guard.providers._fields import count, field


def is_raw_response(reply: object) -> bool:
    """Say whether this is from `with_raw_response`, in OpenAI's or Anthropic's SDK."""
    return field(reply, "retries_taken") is not None


def sdk_retries(reply: object) -> int:
    """Count the retries that an SDK made by itself, as far as a reply or a stream shows them."""
    of_stream = field(reply, "response", "request", "headers", "x-stainless-retry-count")
    return (
        count(reply, "retries_taken")
        or count(reply, "ResponseMetadata", "RetryAttempts")
        or int(of_stream or 0)
    )
