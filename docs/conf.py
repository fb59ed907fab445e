"""Build with: pip install '.[docs]' && sphinx-build -W docs docs/_build"""

project = "skmeth"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator",
    # scikit-learn documents these itself.
    "exclude-members": "get_metadata_routing, set_output, set_predict_request, set_score_request",
}
autodoc_typehints = "none"
napoleon_use_ivar = True
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
