"""Keep the passwords in a command's arguments out of everything that could print or store them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from guard.limits import has_password

_URLS, _ARGUMENTS = "turnguard.urls", "turnguard.arguments"


class PasswordSafeGroup(click.Group):
    """Refuse a URL with a password anywhere but after `--url`, and there show click only a stand-in.

    That one is hidden too since, in `--prefix --url URL`, click takes it for a stray argument and quotes it.
    With no scheme, `user:secret@host` may as well be a run's id, so it is let through and masked in errors.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        urls, safe = ctx.meta.setdefault(_URLS, {}), list(args)
        ctx.meta[_ARGUMENTS] = list(args)
        for index, argument in enumerate(args):
            if not has_password(argument):
                continue
            url = argument.removeprefix("--url=")
            if url == argument and args[index - 1 : index] != ["--url"]:
                raise click.UsageError(
                    f"argument {index + 1} is a URL with a password, which only --url may have. "
                    "Put --url before it, or set TURNGUARD_URL.",
                    ctx,
                )
            stand_in = f"<the URL in argument {index + 1}>"
            urls[stand_in] = url
            safe[index] = argument.removesuffix(url) + stand_in
        with _masking_errors(ctx):
            return super().parse_args(ctx, safe)

    def invoke(self, ctx: click.Context) -> Any:
        with _masking_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _masking_errors(context: click.Context) -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        message = error.format_message()
        if (safe := masked(context, message)) == message:
            raise
        raise click.UsageError(safe, error.ctx) from None


def masked(context: click.Context, message: str) -> str:
    """Hide what an argument has between its first `:` and its last `@`, wherever the message quotes it."""
    for argument in (*context.meta.get(_ARGUMENTS, ()), os.environ.get("TURNGUARD_PREFIX", "")):
        if secret := argument.partition(":")[2].rpartition("@")[0]:
            # `repr` escapes an apostrophe only if the text has a double quote too.
            for spelling in (secret, repr(secret)[1:-1], repr(f'"{secret}')[2:-1]):
                message = message.replace(f":{spelling}@", ":***@")
    return message


def real_url(context: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    """Return the URL that a stand-in stands for. This is the callback of `--url`."""
    urls: dict[str | None, str] = context.meta.get(_URLS, {})
    return urls.get(given, given)
