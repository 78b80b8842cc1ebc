"""The snippets and links of the README and of every page in docs/. docs/testing.md says what is asked of each."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
USUAL_IMPORTS = "import tilewright as tw\nimport tilewright.language as tl\n"


def blocks(page, kind, containing=""):
    found = re.findall(r"^```(.*)\n((?s:.*?))^```$", (ROOT / page).read_text(), re.MULTILINE)
    return [text for label, text in found if label == kind and containing in text]


def pages_with(kind, containing=""):
    return [page for page in PAGES if blocks(page, kind, containing)]


def succeed(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, tmp_path):
    program = "\n\n".join(blocks(page, "python"))
    (tmp_path / "example.py").write_text(program if "import " in program else USUAL_IMPORTS + program)
    runner = ("-m", "tilewright", "run") if re.search(r"^(import|from) triton", program, re.MULTILINE) else ()
    environment = os.environ | {"PYTHONPATH": str(Path(tilewright.__file__).parents[1])}  # which may be relative
    output = succeed(sys.executable, *runner, tmp_path / "example.py", cwd=tmp_path, env=environment)
    for expected in blocks(page, "text output"):
        assert expected in output.replace(f"{tmp_path}/", "")


@pytest.mark.parametrize("page", pages_with("c", "#include"))
def test_c(page):
    for text in blocks(page, "c", "#include"):
        succeed("cc", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-xc", "-", input=text)


@pytest.mark.parametrize("page", pages_with("text", "tilewright 1\n"))
def test_ir(page):
    for text in blocks(page, "text", "tilewright 1\n"):
        succeed(ROOT / "build/twc", "-", input=text)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield ((ROOT / page).parent / file).resolve() if file else ROOT / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    assert [
        (path, anchor) for path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_every_page_is_listed():
    listed = {path for path, _ in links("README.md")}
    assert [page for page in PAGES[1:] if ROOT / page not in listed] == []
