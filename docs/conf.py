"""Build with ``sphinx-build -W docs docs/_build``."""

from ctlung import __version__

project = "ctlung"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]

html_theme = "furo"
html_title = "ctlung"
html_show_copyright = False

default_role = "py:obj"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "imported-members": True}
autodoc_member_order = "bysource"
autodoc_mock_imports = ["timm", "torch", "torchvision"]
autodoc_preserve_defaults = True
autodoc_typehints = "none"
# As plain lists, entries that share a line ("box, mask") stay together.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
