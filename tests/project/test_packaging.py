"""The project, installed away from its checkout, runs an example that needs no SDK."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.docs import ROOT, program, shown_output


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the files as they are now, so that building leaves nothing in the checkout."""
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    return shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=unwanted)


def wheel(source):
    run(sys.executable, "-m", "build", source)  # builds the sdist, and the wheel from that
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


def test_an_install_from_git_has_every_script(source, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", git_url(source))
    scripts = [
        {path.relative_to(lua) for path in lua.rglob("*.lua")}
        for lua in (ROOT / "lua", tmp_path / "site/guard/lua")
    ]
    assert scripts[0] == scripts[1]


def test_a_plain_install_guards_and_prices_a_turn(source, tmp_path):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(python, "-m", "pip", "install", "--no-compile", wheel(source))
    shutil.rmtree(source)

    page = ROOT / "docs/reference/usage.md"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert run(python, "-c", program(page), cwd=tmp_path, env=environment) == shown_output(page)
    assert "turnguard" in run(tmp_path / "venv/bin/turnguard", "--version", cwd=tmp_path, env=environment)
    [installed] = tmp_path.glob("venv/lib/*/site-packages")
    assert (installed / "guard/py.typed").exists()
    assert not {"workers", "tests", "lua"} & {path.name for path in installed.iterdir()}
