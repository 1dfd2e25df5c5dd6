"""Plots, DOT and HTML, each checked in the program that shows it."""

import copy
import io
import json
import re
import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager, pyplot
from sklearn import datasets

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    export_graphviz,
    export_html,
    load,
    plot_pruning_path,
    plot_tree,
    save,
)
from jtree.export.layout import centres
from tests.support import many_levels
from tests.support.models import AWKWARD, MODELS, awkward_model, boosted, chain, fitted

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def iris():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    return DecisionTreeClassifier(max_depth=2).fit(X, y)


def squeezed(text):
    """Pictures wrap their lines."""
    return "".join(text.split())


def count_hidden(text):
    return sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) more nodes", text))


# ---- matplotlib ----


def assert_no_overlap(ax, inside=True):
    ax.figure.canvas.draw()
    frames = [(text.get_bbox_patch() or text).get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(frames, 2))
    room = ax.get_window_extent()
    assert not inside or all(room.contains(*corner) for each in frames for corner in each.corners())


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(1, 50)), max_size=40))
def test_layout_keeps_each_level_in_order_and_apart(draws):
    parents, depths, path = [-1], [0], [0]
    for n_up, _ in draws:
        del path[max(1, len(path) - n_up) :]
        parents.append(path[-1])
        depths.append(len(path))
        path.append(len(parents) - 1)
    widths = np.array([9.0] + [width for _, width in draws])
    x = centres(parents, widths)
    for depth in set(depths):
        level = np.flatnonzero(np.equal(depths, depth))
        assert ((x - widths / 2)[level[1:]] >= (x + widths / 2)[level[:-1]] - 1e-9).all()


@pytest.mark.parametrize("name", ["surrogate", "regression", "id3"])
def test_a_large_tree_is_cut_marked_and_does_not_overlap(name):
    boxes = plot_tree(fitted(name))
    hidden = count_hidden(" ".join(box.get_text() for box in boxes))
    assert hidden > 0
    assert len(boxes) + hidden == fitted(name).tree_.node_count
    assert_no_overlap(boxes[0].axes)


def test_a_plot_fits_given_axes_and_survives_resizing():
    figure, ax = pyplot.subplots(figsize=(7, 4))
    boxes = plot_tree(fitted("c45"), max_depth=2, ax=ax, fontsize=30)
    assert boxes[0].axes is ax
    assert_no_overlap(ax)
    figure.set_size_inches(3, 2)
    figure.set_dpi(300)
    assert_no_overlap(ax, inside=False)


def test_a_plot_takes_scikit_learns_arguments(iris):
    def root(**options):
        return plot_tree(iris, **options)[0]

    assert root().get_text() == "class = 0\nsamples = 150\nvalue = [50, 50, 50]\ngini = 0.667"
    assert (
        root(label="none", impurity=False, node_ids=True).get_text() == "#0\n0\n150\n[50, 50, 50]"
    )
    assert "100%\nvalue = [0.3, 0.3, 0.3]" in root(proportion=True, precision=1).get_text()
    assert root(class_names=[*"abc"], fontsize=5).get_text().startswith("class = a")
    assert root(fontsize=5).get_fontsize() == 5
    assert root(filled=False).get_bbox_patch().get_facecolor() == (1, 1, 1, 1)
    assert len(plot_tree(iris, max_depth=0)) == 1
    assert "=" not in plot_tree(iris, label="root")[1].get_text()


def test_colours_follow_class_and_value(iris):
    leaves = [box.get_bbox_patch().get_facecolor() for box in plot_tree(iris)]
    assert len({leaves[1], leaves[3], leaves[4]}) == 3
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    middle, low, high = (sum(box.get_bbox_patch().get_facecolor()) for box in plot_tree(model))
    assert low > middle > high


def test_a_split_with_hundreds_of_branches_shows_the_heaviest():
    levels = np.r_[np.arange(300), [299] * 5]
    model = ID3Classifier(categorical_features=[0]).fit(levels[:, None], levels % 2)
    boxes = plot_tree(model)
    assert len(boxes) - 1 + count_hidden(boxes[0].get_text()) == 300
    assert "samples = 6" in boxes[-1].get_text()
    drawn = squeezed("".join(text.get_text() for text in boxes[0].axes.texts))
    assert f"...{301 - len(boxes)}morebranches" in drawn
    assert_no_overlap(boxes[0].axes)
    assert "236 more\\nbranches" in export_graphviz(model)


def test_given_axes_get_fewer_levels_sooner_than_tiny_text():
    model = fitted("regression")
    small, large = (plot_tree(model, ax=pyplot.subplots(figsize=(n, 6))[1]) for n in (8, 24))
    assert 3 <= len(small) < len(large)
    assert min(small[0].get_fontsize(), large[0].get_fontsize()) >= 7
    assert len(plot_tree(model, max_depth=4, ax=small[0].axes)) == 31


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_a_plot():
    model, _ = awkward_model(ID3Classifier())
    ax = plot_tree(model)[0].axes
    ax.figure.savefig(io.BytesIO(), format="png")  # mathtext would raise on "$x^2$ and $\bad{"
    shown = squeezed("".join(text.get_text() for text in ax.texts))
    assert all(squeezed(name) in shown for name in AWKWARD)
    assert not any(text.get_parse_math() for text in ax.texts)


@pytest.mark.filterwarnings("error")  # matplotlib warns of each glyph that it cannot find
def test_chinese_labels_find_a_font():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no CJK font is installed")
    model = ID3Classifier().fit(pd.DataFrame({"纹理": ["清晰", "模糊"]}), ["是", "否"])
    assert_no_overlap(plot_tree(model)[0].axes)


def test_pruning_path_marks_the_chosen_tree(iris):
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(*datasets.load_wine(return_X_y=True))
    curve, _, chosen = plot_pruning_path(model).lines
    assert np.array_equal(curve.get_xdata(), model.ccp_table_["n_leaves"])
    assert np.array_equal(curve.get_ydata(), model.ccp_table_["error"])
    assert chosen.get_xdata() == [model.get_n_leaves()]
    with pytest.raises(ValueError, match="ccp_alpha='cv'"):
        plot_pruning_path(iris)


@pytest.mark.parametrize(
    ("risk", "name", "at_root"),
    [("impurity", "Brier loss", 2 * 0.25 * 0.75), ("error", "misclassification rate", 0.25)],
)
def test_pruning_path_names_the_error_that_it_shows(risk, name, at_root):
    X = np.arange(80.0)[:, None]
    model = DecisionTreeClassifier(ccp_alpha="cv", ccp_risk=risk).fit(X, X[:, 0] < 20)
    ax = plot_pruning_path(model)
    assert ax.get_ylabel() == name
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(at_root)


@pytest.mark.parametrize("width", [3, 6.4])
@pytest.mark.parametrize("most", [25, 600, 1500, 40_000])
def test_the_ticks_of_a_pruning_path_stay_apart(iris, most, width):
    model, sizes = copy.copy(iris), np.geomspace(1, most, 20).astype(int)
    model.ccp_alpha_ = 1.0
    model.ccp_table_ = dict.fromkeys(("alpha", "error", "standard_error"), 1 / sizes)
    model.ccp_table_["n_leaves"] = sizes
    ax = plot_pruning_path(model, ax=pyplot.subplots(figsize=(width, 3))[1])
    ax.figure.canvas.draw()
    frames = [
        label.get_window_extent()
        for label in ax.get_xticklabels()
        if 1 <= label.get_position()[0] <= most
    ]
    assert len(frames) > 1
    assert not any(one.overlaps(other) for one, other in combinations(frames, 2))


# ---- Graphviz ----


def run_dot(source, format):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    done = subprocess.run(["dot", f"-T{format}"], input=source.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["surrogate", "regression", "id3"])
def test_dot_has_the_trees_nodes_and_edges(name):
    tree = fitted(name).tree_
    graph = json.loads(run_dot(export_graphviz(fitted(name), max_depth=None), "dot_json"))
    numbers = [int(node["name"]) for node in graph["objects"]]
    edges = {(numbers[edge["tail"]], numbers[edge["head"]]) for edge in graph["edges"]}
    assert edges == {
        (node, child)
        for node in np.flatnonzero(~tree.is_leaf)
        for child in range(tree.children_left[node], tree.children_right[node] + 1)
    }


def test_names_stay_text_in_dot():
    model, _ = awkward_model(ID3Classifier())
    picture = ElementTree.fromstring(
        run_dot(export_graphviz(model, fontname='a"b'), "plain")
        and run_dot(export_graphviz(model), "svg")
    )
    shown = squeezed("".join(text.text for text in picture.findall(".//{*}text")))
    assert all(squeezed(f"{name} = {name}") in shown for name in AWKWARD if "{" not in name)
    assert all(squeezed(f"class = {name}") in shown for name in AWKWARD)


def test_dot_takes_scikit_learns_arguments(iris, tmp_path):
    options = {"rotate": True, "leaves_parallel": True, "special_characters": True}
    source = export_graphviz(iris, **options)
    assert all(part in source for part in ("rankdir=LR", "rank=same", "≤"))
    assert run_dot(source, "svg")
    assert export_graphviz(iris, tmp_path / "tree.dot", **options) is None
    export_graphviz(iris, file := io.StringIO(), **options)
    assert (tmp_path / "tree.dot").read_text("utf-8") == file.getvalue() == source
    assert count_hidden(export_graphviz(iris, max_depth=1)) == 2


def test_dot_turns_a_tree_with_many_branches_on_its_side(iris):
    towns = pd.DataFrame({"town": [f"town number {k % 20}" for k in range(100)]})
    model = ID3Classifier().fit(towns, np.arange(100) % 2)

    def inches_wide(source):
        return float(run_dot(source, "plain").split()[2])

    assert inches_wide(export_graphviz(model)) < 8  # it fits a page
    assert inches_wide(export_graphviz(model, rotate=False)) > 30
    assert "rankdir=TB" in export_graphviz(iris)
    boxes = json.loads(run_dot(export_graphviz(model), "dot_json"))["objects"]
    headed = [box["label"] for box in boxes if box["label"].startswith("town = town number 7")]
    assert len(headed) == 1
    assert "class = 1" in headed[0]


def test_a_boosted_tree_shows_no_impurity():
    save(boosted("two classes").get_tree(1), file := io.BytesIO())
    tree = load(io.BytesIO(file.getvalue()))
    for view in export_graphviz, export_html:
        assert "squared_error" not in view(tree)
    assert "squared_error" in export_graphviz(tree.fit([[0], [1]], [0, 1]))
    with pytest.raises(TypeError, match=r"model\.get_tree\(0\)"):
        export_graphviz(boosted("two classes"))


def test_pictures_do_not_recurse_on_depth():
    model, _ = chain(1499)
    assert export_graphviz(model, max_depth=None).count(" -> ") == 2998
    assert len(plot_tree(model)) < 40
    assert len(centres([-1, *range(2999)], np.ones(3000))) == 3000


# ---- HTML ----


@pytest.fixture(scope="module")
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser.new_context(offline=True).new_page()
        browser.close()


def test_nodes_collapse_and_bars_show_the_classes(page, iris):
    page.set_content(export_html(iris, class_names=[*"abc"]))
    rows = page.locator(".row:visible")
    assert rows.count() == 5
    segments = rows.nth(3).locator(".bar i").all()
    assert [segment.get_attribute("title") for segment in segments] == ["b: 90.7%", "c: 9.3%"]
    wide, narrow = (segment.bounding_box()["width"] for segment in segments)
    assert wide / narrow == pytest.approx(49 / 5, rel=0.02)
    rows.nth(2).click()
    assert rows.count() == 3
    rows.nth(2).click()
    assert rows.count() == 5


def test_a_page_is_self_contained_and_names_stay_text(page):
    model, _ = awkward_model(ID3Classifier())
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    html = export_html(model)
    for content in html, html._repr_html_():
        page.set_content(content)
        assert page.locator("script, link, img, iframe").count() == 0
        assert set(page.locator(".key").all_text_contents()) == {*AWKWARD, "rest"}
        assert all(f"{name} = plain" in page.text_content(".jtree") for name in AWKWARD)
    assert requests == []


@pytest.mark.parametrize("name", MODELS)
def test_a_page_nests_as_the_tree_does(page, name):
    page.set_content(export_html(fitted(name), max_depth=None))
    depths = page.evaluate("""[...document.querySelectorAll('.node')].map(node => {
        let depth = 0;
        while (node = node.parentElement.closest('.node')) depth++;
        return depth;
    })""")
    assert sorted(depths) == sorted(fitted(name).tree_.depths)


def test_a_deep_tree_continues_in_sections(page):
    model, _ = chain(1499)
    page.set_content(export_html(model, max_depth=None))
    assert page.locator("details").count() == 1499
    targets = page.eval_on_selector_all(
        "a", "links => links.map(link => !!document.querySelector(link.getAttribute('href')))"
    )
    assert len(targets) > 30
    assert all(targets)
    assert "cut to the top" in export_html(model)


def test_regularised_levels_are_drawn_as_lists():
    model = many_levels.fitted("classes", 0.1)
    for text in export_graphviz(model), export_html(model):
        assert re.search(r"shop\W+(not\W+)?in", text)
    for max_levels in range(1, 9):  # wherever the lines break, the count of the rest stays whole
        source = export_graphviz(model, max_levels=max_levels)
        assert source.count("more}") == len(re.findall(r"\.{3} \d+ more}", source)) > 0
