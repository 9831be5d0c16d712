import predconf

project = "predconf"
author = "the predconf developers"
project_copyright = f"2026, {author}"
release = predconf.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.doctest", "sphinx.ext.mathjax"]
exclude_patterns = ["_build"]
default_role = "code"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_theme_options = {"description": "Predictions beyond the confounds", "page_width": "1100px"}
doctest_global_setup = "import matplotlib; matplotlib.use('Agg')"
