"""A URL that is put in the wrong place never has its password printed."""

import pytest
from click.testing import CliRunner

from guard.cli import main
from tests.support.deployments import Member

URL = "redis://:hunter2@127.0.0.1:1"
SPELLINGS = [
    URL,
    "REDISS+cluster://user:a/b#hunter2@127.0.0.1:1,127.0.0.1:2",
    "redis://:it's hunter2@127.0.0.1:1",
    "redis://hunter2@127.0.0.1:1",
    "redis:/:hunter2@127.0.0.1:1",
    "redis//user:hunter2@127.0.0.1:1",
    "reds://user:hunter2@127.0.0.1:1",
    ":hunter2@127.0.0.1:1",
    "unix:///no/socket?password=hunter2",
    "redis+sentinel://127.0.0.1:1/service?sentinel_password=hunter2",
]


def slips(url):
    yield from ([url], ["--prefix", url, "list"], ["list", "--", url])
    yield from (["list", "--label", f"server={url}"], ["list", f"--ulr={url}"], ["list", f"url={url}"])
    for name, command in main.commands.items():
        yield [name, url]
        for option in (option for it in command.params for option in it.opts if option.startswith("--")):
            if option != "--url":
                yield from ([name, option, url], [name, f"{option}={url}"])


@pytest.mark.parametrize("url", SPELLINGS)
def test_a_url_in_the_wrong_place_is_refused(cli, url):
    for arguments in slips(url):
        output = cli(*arguments, code=2).output
        assert "hunter2" not in output
        assert "Put --url before it" in output


@pytest.mark.parametrize("password", ["hunter2", "it's \\ hunter2", "'a\"\t/b@c:d=hunter2"])
def test_a_login_without_a_scheme_is_masked_in_errors(server, password, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    login, environment = f"user:{password}@127.0.0.1:1", {"TURNGUARD_URL": server.url}
    tries = [(arguments, environment) for arguments in slips(login) if arguments[0] != "watch"]  # never ends
    tries += [(["list", "--url", login], environment), (["list"], environment | {"TURNGUARD_PREFIX": login})]
    outputs = [CliRunner().invoke(main, arguments, env=env).output for arguments, env in tries]
    assert [output for output in outputs if "hunter2" in output] == []
    assert sum("user:***@127.0.0.1:1" in output for output in outputs) > 20


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["list", "--prefix", "--url", URL], 2),
        (["--prefix", "--url", URL, "list"], 2),
        (["list", "--limit", f"--url={URL}"], 2),
        (["list", "--prefix", f"--url={URL}"], 0),
        (["show", "--prefix", "--url", URL], 3),
        (["list", "--", "--url", URL], 2),
        (["list", f"-u{URL}"], 2),
    ],
)
def test_a_url_whose_option_is_swallowed_is_not_printed(cli, arguments, code):
    assert "hunter2" not in cli(*arguments, code=code).output


def test_a_url_as_the_prefix_variable_is_refused(server):
    result = CliRunner().invoke(main, ["list"], env={"TURNGUARD_URL": server.url, "TURNGUARD_PREFIX": URL})
    assert (result.exit_code, "hunter2" in result.output) == (2, False)


def test_a_url_in_its_place_is_used(tmp_path, cli):
    with Member(tmp_path, password="hunter2") as server:
        url = server.url.replace("//", "//:hunter2@")
        for arguments in (
            ["--url", url, "list"],
            ["list", f"--url={url}"],
            ["--url", URL, "list", "--url", url],
        ):
            cli(*arguments)
        cli("list", "--url", url.replace("hunter2", "wrong"), code=5)


@pytest.mark.parametrize(
    "text",
    [
        "job:42@worker:7",
        "https://example.com:8080/@ann?to=a:b@c",
        "https://example.com:8080?to=ann@example.com",
        "redis://cache:6379 is down, says ann@example.com",
        "password=reset",
    ],
)
def test_text_without_a_password_stays_text(fleet, cli, text):
    fleet.start(text)
    assert cli.json("stop", text, "--note", text)[0]["verdict"]["note"] == text
