from docutils import nodes
from sphinx import addnodes

import predconf

project = "predconf"
author = "the predconf developers"
project_copyright = f"2026, {author}"
release = predconf.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx.ext.mathjax",
]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
default_role = "code"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
templates_path = ["_templates"]
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_sidebars = {"**": ["pages"]}
html_copy_source = False
# The figures are drawn on white, so there is no dark mode.
html_context = {"default_mode": "light"}
html_theme_options = {
    "navbar_center": [],
    "navbar_end": [],
    "secondary_sidebar_items": ["page-toc"],
}

plot_include_source = True
plot_formats = [("png", 100)]
plot_html_show_formats = False
plot_html_show_source_link = False

# CI runs the notebooks by themselves. The manual shows their stored outputs.
nb_execution_mode = "off"

doctest_global_setup = "import matplotlib; matplotlib.use('Agg')"


def leave_docstring_examples_to_pytest(app, doctree):
    """Show the API's examples as plain code, so that the doctest builder does not repeat them."""
    for entry in doctree.findall(addnodes.desc_content):
        for example in list(entry.findall(nodes.doctest_block)):
            code = example.astext()
            example.replace_self(nodes.literal_block(code, code, language="pycon"))


def setup(app):
    app.connect("doctree-read", leave_docstring_examples_to_pytest)
