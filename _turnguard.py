"""Starts the `turnguard` command. It stands outside `guard` so that it runs before any of its imports."""

import gc


def main() -> None:
    # Imports make no garbage, and looking for some among them takes a fifth of a short command's time.
    gc.disable()
    from guard import cli

    gc.freeze()
    gc.enable()
    cli.main(prog_name="turnguard")


if __name__ == "__main__":
    main()
