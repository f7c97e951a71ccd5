"""The docs' Python, curl and JavaScript examples, run as they are written."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from typer.main import get_command

from lookonce.cli import app
from tests.support import ROOT, program
from tests.videos import write_video

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS = "127.0.0.1:8000"


def blocks(language):
    pattern = re.compile(rf"^ *```{language}\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


SHELL_LINES = [line.strip() for block in blocks("sh") for line in block.splitlines()]


def aimed_at(server, example):
    return example.replace(ADDRESS, server.url.removeprefix("http://"))


@pytest.fixture
def run(server, photos, motorcycle, tmp_path):
    shutil.copy(photos / "motorbike.jpg", tmp_path / "photo.jpg")
    write_video(tmp_path / "clip.mp4", [np.asarray(motorcycle)[:, :740]] * 2)
    return lambda *command: subprocess.check_output(
        [*command[:-1], aimed_at(server, command[-1])], cwd=tmp_path, text=True
    )


@pytest.mark.parametrize("example", blocks("python"), ids=lambda example: example[-30:])
def test_python(run, example):
    assert "motorbike" in run(sys.executable, "-c", example)


@pytest.mark.parametrize("line", [line for line in SHELL_LINES if "curl " in line])
def test_curl(run, line):
    program("curl")
    assert '"label": "motor' in json.dumps(json.loads(run("sh", "-c", line)))


@pytest.mark.parametrize("example", blocks("js"), ids=["stream"])
def test_javascript(page, server, photos, example):
    page.route("**/photo.jpg", lambda route: route.fulfill(path=photos / "motorbike.jpg"))
    page.goto(f"{server.url}/healthz")
    with page.expect_console_message(lambda message: message.type == "log") as logged:
        page.evaluate(f"async () => {{{aimed_at(server, example)}}}")
    assert logged.value.text.startswith("0 motorbike")


@pytest.mark.parametrize("line", [line for line in SHELL_LINES if line.startswith("lookonce ")])
def test_commands_use_real_flags(line):
    command, words = get_command(app), line.split()[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    flags = {flag for parameter in command.params for flag in parameter.opts}
    assert {word for word in words if word.startswith("--")} <= flags


@pytest.mark.parametrize("page_path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page_path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page_path.read_text()):
        path = page_path.parent / target if target else page_path
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            }
