import re
import subprocess
import sys

import pytest

from guard import Policy, ToolRule
from tests.support.docs import PAGES, ROOT, blocks, shown_output

DOCUMENTED_URL = "redis://localhost:6379"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_examples_of_a_page_print_what_it_shows(page, tmp_path, request):
    program = "\n".join(blocks(page, "python"))
    if DOCUMENTED_URL in program:
        program = program.replace(DOCUMENTED_URL, request.getfixturevalue("server").url)
    (tmp_path / "example.py").write_text(program, encoding="utf-8")
    ran = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout == shown_output(page)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_policy_field_is_documented():
    page = (ROOT / "docs/reference/policy.md").read_text(encoding="utf-8")
    assert [name for name in (*Policy.model_fields, *ToolRule.model_fields) if f"`{name}`" not in page] == []
