"""Sphinx's configuration. `make docs` builds the site, with the clone as the source folder.

The pages are plain Markdown, so that they read well on GitHub too. The hooks here add what only a
site can have: the sidebar, the API reference and the command reference.
"""

import re
import shutil
import warnings
from dataclasses import is_dataclass
from pathlib import Path

import tyro
from pygments.lexers import TextLexer
from sphinx.ext.napoleon import Config, GoogleDocstring

import wayword
from wayword.cli.main import COMMANDS

project = "wayword"
author = copyright = "The wayword contributors"
release = wayword.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "results/*.md"]
include_patterns += ["agents/*/README.md"]
exclude_patterns = [".*", "build", "runs", "results/runs"]  # Sphinx need not scan these.
myst_heading_anchors = 4
default_role = "literal"  # Docstrings put code in single backticks, as Markdown does.
autodoc_default_options = {"members": True, "special-members": "__call__"}
add_module_names = False
autodoc_member_order = "bysource"
python_use_unqualified_type_names = True
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "wayword"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_search_summary = False  # Excerpts need a web server.

RETURNED = [
    "audit.report.report.Report",
    "audit.report.report.Finding",
    "audit.report.report.Repair",
    "audit.distances.comparison.Comparison",
    "navigation.agents.navigator.Navigator",
    "navigation.agents.navigator.Journey",
    "navigation.agents.navigator.Decision",
    "ppo.trained_policy.TrainedPolicy",
    "rewards.episodes.Played",
    "navigation.buildings.episodes.Episodes",
    "navigation.evaluation.scores.Evaluation",
    "navigation.training.batches.Batch",
    "experiments.execute.Outcome",
]
"""The classes that public functions return. The API page lists them, though none is exported."""


def sidebar(readme: str) -> str:
    """Return a toctree for each heading under the README's "Manual", with its table's pages."""
    text = ""
    for group in readme.partition("\n## Manual\n")[2].split("\n### ")[1:]:
        pages = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", group, re.MULTILINE)
        entries = "".join(f"{title} <{page}>\n" for title, page in pages)
        text += f"\n```{{toctree}}\n:hidden:\n:caption: {group.splitlines()[0]}\n\n{entries}```\n"
    return text


def api_reference() -> str:
    """Return the autodoc directives for each public name, and for the classes in `RETURNED`."""
    public = {name: getattr(wayword, name) for name in wayword.__all__ if name != "__version__"}
    groups = {"Functions": [], "Classes": []}
    for name, thing in public.items():
        if not isinstance(thing, type):
            groups["Functions"].append(f".. autofunction:: wayword.{name}")
        else:
            inherited = "\n   :inherited-members:" if is_dataclass(thing) else ""
            groups["Classes"].append(f".. autoclass:: wayword.{name}{inherited}")
    groups["Classes"].append(".. autoclass:: wayword.sb3.WatchCallback")
    groups["What they return"] = [f".. autoclass:: wayword.{name}()" for name in RETURNED]
    return "".join(
        "\n".join(["", f"## {heading}", "```{eval-rst}", *entries, "```"])
        for heading, entries in groups.items()
    )


def command_reference() -> str:
    """Return a Markdown table of each command's flags, taken from its parser."""
    lines = []
    for name, command in COMMANDS.items():
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            parser = tyro.extras.get_parser(command, config=[tyro.conf.DisallowNone])
        lines += ["", f"## wayword {name}", "", _markdown(parser.description), ""]
        lines += ["| Argument | Meaning |", "| --- | --- |"]
        for action in parser._actions[1:]:  # The first is --help.
            usage = f"{','.join(action.option_strings)} {action.metavar or ''}".strip()
            lines.append(f"| `{usage.replace(',', ', ')}` | {_markdown(action.help % {})} |")
    return "\n".join(lines)


def _markdown(help_text: str) -> str:
    # A default of None depends on other flags, as the help says in words.
    text = re.sub(r"\(default: (None)?\)$", "", " ".join(help_text.split()))
    return _flags_as_code(text).replace("|", r"\|")


def _flags_as_code(text: str) -> str:
    return re.sub(r"(`[^`]*`)|(--[a-z][a-z-]*)", lambda code: code[1] or f"`{code[2]}`", text)


def read_docstring(app, kind, name, thing, options, lines):
    """Convert a Google-style docstring to reStructuredText.

    Napoleon's own hook is not used, since it takes the words before a colon in an attribute's
    docstring for a type.
    """
    text = _flags_as_code("\n".join(lines))
    # reStructuredText needs an escaped space between code and a letter, as in a plural.
    text = re.sub(r"(`[^`]+`)(\w?)", lambda m: rf"{m[1]}\ {m[2]}" if m[2] else m[1], text)
    lines[:] = text.split("\n")
    if kind not in ("attribute", "property"):
        lines[:] = GoogleDocstring(lines, Config(napoleon_use_ivar=True)).lines()


def extend(app, page, source):
    """Add the generated parts to a page, and unlink folders, which only GitHub can show."""
    here = Path(app.env.doc2path(page)).parent
    source[0] = re.sub(
        r"\[([^][]+)\]\(([\w./-]+)\)",
        lambda link: link[1] if (here / link[2]).is_dir() else link[0],
        source[0],
    )
    source[0] = re.sub(r"(?<=\d) / (?=\d)", "\N{NBSP}/\N{NBSP}", source[0])  # SR / SPL on one line.
    if page == root_doc:
        source[0] += sidebar(source[0])
    elif reference := {"docs/api": api_reference, "docs/commands": command_reference}.get(page):
        # Remove the sentence that sends a reader on GitHub to the site.
        source[0] = re.sub(r"<!-- github -->.*?<!-- /github -->", "", source[0], flags=re.DOTALL)
        source[0] += reference()


def add_index(app, error):
    """Copy the README's page to `index.html`, to make it the front page."""
    if not error:
        shutil.copyfile(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("autodoc-process-docstring", read_docstring)
    app.connect("source-read", extend)
    app.connect("build-finished", add_index)
