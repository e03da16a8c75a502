"""Keep the passwords in a command's arguments out of everything that could print or store them."""

import click

from guard.limits import has_password

_URLS = "turnguard.urls"


class PasswordSafeGroup(click.Group):
    """Refuse a URL with a password anywhere but after `--url`, and there show click only a stand-in.

    That one is hidden too since, in `--prefix --url URL`, click takes it for a stray argument and quotes it.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        urls, safe = ctx.meta.setdefault(_URLS, {}), list(args)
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
        return super().parse_args(ctx, safe)


def real_url(context: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    """Return the URL that a stand-in stands for. This is the callback of `--url`."""
    urls: dict[str | None, str] = context.meta.get(_URLS, {})
    return urls.get(given, given)
