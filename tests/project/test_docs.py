"""The docs' examples, run as a reader would, on a real Redis and against the provider on loopback."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from guard import Policy, ToolRule
from tests.support.docs import PAGES, ROOT, blocks, files, program, shown_output
from tests.support.processes import Tethered
from tests.support.provider import Provider, Reply

DOCUMENTED_URL = "redis://localhost:6379"
AGENT = files(ROOT / "docs/guides/own-loop.md")
"""The other guides import this."""


def support_model(request):
    """Look up the order that was named last, until a result says that it has shipped."""
    if "shipped" in json.dumps(request.messages[-1]):
        return Reply(text="It has shipped.")
    orders = re.findall(r"order ([A-Z]-\d)", json.dumps(request.messages))
    return Reply([("order_status", {"id": orders[-1]} if orders else {})])


@pytest.fixture
def shell(tmp_path, server):
    """The reader's folder and environment, as options of a subprocess."""
    with Provider() as provider:
        provider.play = support_model
        settings = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": "80",
            "TURNGUARD_URL": server.url,
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "OPENAI_API_KEY": "-",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
        }
        yield {"cwd": tmp_path, "env": os.environ | settings}


def output(command, shell):
    ran = subprocess.run(shlex.split(command), capture_output=True, text=True, timeout=120, **shell)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_examples_of_a_page_print_what_it_shows(page, shell, server):
    for name, text in (AGENT | files(page) | {"example.py": program(page)}).items():
        (shell["cwd"] / name).write_text(text.replace(DOCUMENTED_URL, server.url), encoding="utf-8")

    with ExitStack() as stack:
        for command in blocks(page, "sh"):
            if command.startswith("celery "):
                worker = Tethered([*shlex.split(command), "--concurrency=1"], start_new_session=True, **shell)
                stack.enter_context(worker)
                stack.callback(os.killpg, worker.pid, signal.SIGKILL)
        assert output("python example.py", shell) == shown_output(page)

    for session in blocks(page, "console"):
        command, _, shown = session.removeprefix("$ ").partition("\n")
        assert output(command, shell).split() == shown.split()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_every_page_has_one():
    reached = {ROOT / "README.md"}
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?(.*?)\)", page.read_text(encoding="utf-8")):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
            reached.add(target)
    assert set(PAGES) <= reached


def test_every_policy_field_is_documented():
    page = (ROOT / "docs/reference/policy.md").read_text(encoding="utf-8")
    assert [name for name in (*Policy.model_fields, *ToolRule.model_fields) if f"`{name}`" not in page] == []
