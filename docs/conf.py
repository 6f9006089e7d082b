"""Sphinx configuration. Build from the repository root: `sphinx-build -EW -c docs . build/manual`.

The source directory is the repository root, so that links resolve as they do in the Markdown files.
"""

import re

import satreduce

project = "satreduce"
release = satreduce.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]

root_doc = "README"
include_patterns = ["README.md", "docs/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 6
smartquotes = False  # It would turn the two hyphens of an option into a dash.

default_role = "code"
autodoc_default_options = {"undoc-members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries = False

html_theme = "alabaster"
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}
html_show_copyright = False


def append_toctree(app, docname, source):
    """Derive the navigation from the README's table of pages. A page that it omits fails the build."""
    if docname == root_doc:
        pages = re.findall(r"^\| \[.+?\]\((docs/\S+\.md)\)", source[0], re.MULTILINE)
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def link_manual_pages(app, object_type, name, documented_object, options, lines):
    """Turn each `docs/PAGE.md` in a docstring into a link, which the build then checks."""
    lines[:] = [re.sub(r"`?\bdocs/([\w-]+)\.md`?", r":doc:`/docs/\1`", line) for line in lines]


def setup(app):
    app.connect("source-read", append_toctree)
    app.connect("autodoc-process-docstring", link_manual_pages)
