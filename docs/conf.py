"""The manual's site: `sphinx-build -W docs output/site`.

The pages are plain Markdown, which reads as well in a repository's browser. The site
needs no network: its equations are MathML, and its search runs in the page.
"""

import re
from importlib import metadata

from docutils import nodes
from latex2mathml.converter import convert

project, release = "foliax", metadata.version("foliax")
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
highlight_language = "none"
default_role = "literal"  # Docstrings put code in single backticks, as Markdown does.
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_ivar = True
html_theme, html_title = "furo", "foliax"
html_show_copyright = html_copy_source = False
html_math_renderer = "mathml"
html_static_path, html_css_files = ["style"], ["math.css"]


def write_math(translator, node):
    block = isinstance(node, nodes.math_block)
    markup = convert(node.astext(), display="block" if block else "inline")
    translator.body.append(
        f'<div class="math-wrapper">{markup}</div>' if block else markup
    )
    raise nodes.SkipNode


def escape(app, what, name, subject, options, lines):
    """In a docstring, | and * are mathematics, and a word may go on after its code."""

    def escaped(found):
        return f"{found[1]}\\ " if found[1] else f"\\{found[0]}"

    paragraphs = "\n".join(lines).split("\n\n")
    for i, each in enumerate(paragraphs):
        if ">>>" not in each:
            paragraphs[i] = re.sub(r"(`[^`]+`)|[|*]", escaped, each)
    lines[:] = "\n\n".join(paragraphs).split("\n")


def setup(app):
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
    app.connect("autodoc-process-docstring", escape, priority=400)  # Before napoleon.
