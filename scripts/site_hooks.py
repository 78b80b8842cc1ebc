"""What MkDocs needs beyond docs/: the README as the first page, the order of its index, and the API reference."""

from __future__ import annotations

import enum
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
MODULES = """
    tilewright tilewright.language tilewright.language.extra.libdevice tilewright.language.extra.cuda
    tilewright.language.target_info tilewright.language.extra.cann.extension tilewright.compiler tilewright.runtime
    tilewright.testing tilewright.errors tilewright.tools tilewright.tools.tensor_descriptor tilewright.tools.ragged_tma
    tilewright.dist tilewright.dist.language tilewright.pl tilewright.pl.distributed
""".split()  # noqa: SIM905
LINK = re.compile(r"\[([^]\n]*)\]\((?!https?:|#)([^)#\s]+)(#[^)]*)?\)")


# ---- The reference ----


def is_ours(member: Any) -> bool:
    return str(getattr(member, "__module__", "")).startswith("tilewright")


def parameters_of(member: Any, is_method: bool) -> str:
    if member.__module__ == "tilewright.language.extra.libdevice" and not is_method:
        return f"({importlib.import_module('tilewright.language.extra._descriptions').describe(member.__name__)[0]})"
    try:
        parameters = list(inspect.signature(member).parameters.values())[is_method:]
    except ValueError:
        return ""
    shown = [each.replace(annotation=each.empty) for each in parameters if not each.name.startswith("_")]
    return re.sub(r"<(\w+\.\w+): \w+>|<[^>]*>", lambda found: found[1] or "...", str(inspect.Signature(shown)))


def entry(name: str, member: Any, level: int, is_method: bool = False) -> str:
    is_called = callable(member) and not isinstance(member, enum.EnumMeta)
    usage = f"```python\n{name}{parameters_of(member, is_method)}\n```\n\n" if is_called else ""
    return f"{'#' * level} `{name}`\n\n{usage}{inspect.getdoc(member) or ''}\n"


def members_of(kind: type, functions: list[Any]) -> Iterator[str]:
    """Those that the module's own functions are, as `tl.sum` is `x.sum`, are only listed."""
    members = {name: inspect.getattr_static(kind, name) for name in dir(kind) if not name.startswith("_")}
    shared = [name for name, member in members.items() if any(member is function for function in functions)]
    if shared:
        yield f"These functions are also its methods: {', '.join(f'`{name}`' for name in shared)}.\n"
    for name, member in members.items():
        function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(kind, name)
        if name not in shared and inspect.isroutine(function) and is_ours(function) and inspect.getdoc(function):
            is_property = function is not getattr(kind, name) and not inspect.ismethod(function)
            yield entry(f"{kind.__name__}.{name}", member if is_property else function, 3, inspect.isfunction(member))


def reference(module_name: str) -> Iterator[str]:
    module = importlib.import_module(module_name)
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    members = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
    described = {name: each for name, each in members.items() if callable(each) and is_ours(each)}
    yield f"# `{module_name}`\n\n{inspect.getdoc(module)}\n"
    if values := [name for name, each in members.items() if not callable(each) and not inspect.ismodule(each)]:
        yield f"Values: {', '.join(f'`{name}`' for name in values)}.\n"
    for name, member in described.items():
        yield entry(name, member, 2)
        if inspect.isclass(member):
            yield from members_of(member, list(described.values()))


# ---- The hooks ----


def title_of(page: Path) -> str:
    return page.read_text().partition("\n")[0].removeprefix("# ").replace("`", "")


def on_config(config: Any) -> None:
    index = (ROOT / "README.md").read_text().rpartition("## Documentation")[2]
    pages = dict.fromkeys(path for _, path, _ in LINK.findall(index) if path.startswith("docs/"))
    config.nav = [
        {"Overview": "index.md"},
        *({title_of(ROOT / page): page.removeprefix("docs/")} for page in pages),
        {"API reference": [{name: f"reference/{name}.md"} for name in MODULES]},
    ]


def on_files(files: Any, config: Any) -> None:
    files.append(File.generated(config, "index.md", content=(ROOT / "README.md").read_text()))
    for name in MODULES:
        files.append(File.generated(config, f"reference/{name}.md", content="\n".join(reference(name))))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Pages link as they do in the repository. The site has no source files, so a link to one becomes its path."""
    folder = ROOT if page.file.src_uri == "index.md" else ROOT / "docs"

    def relink(link: re.Match[str]) -> str:
        path = (folder / link[2]).resolve()
        if not path.exists():
            return link[0]
        if path.suffix == ".md":
            return f"[{link[1]}]({'index.md' if path == ROOT / 'README.md' else path.name}{link[3] or ''})"
        place = str(path.relative_to(ROOT))
        return link[1] if place in link[1] else f"{link[1]} (`{place}`)"

    # Only the first word after a fence names a language; the rest is for the tests.
    return LINK.sub(relink, re.sub(r"^(```\w+) .*", r"\1", markdown, flags=re.MULTILINE))
