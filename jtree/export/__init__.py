"""A fitted model in; text, a picture or SQL out."""

from jtree.export.charts import plot_importances, plot_pruning_path
from jtree.export.dot import export_graphviz
from jtree.export.explanation import explain
from jtree.export.onnx import to_onnx
from jtree.export.page import export_html
from jtree.export.plots import plot_tree
from jtree.export.rules import export_rules
from jtree.export.scikit import to_sklearn
from jtree.export.shapley import shap_values
from jtree.export.sql import export_sql
from jtree.export.text import export_text

__all__ = [
    "explain",
    "export_graphviz",
    "export_html",
    "export_rules",
    "export_sql",
    "export_text",
    "plot_importances",
    "plot_pruning_path",
    "plot_tree",
    "shap_values",
    "to_onnx",
    "to_sklearn",
]
