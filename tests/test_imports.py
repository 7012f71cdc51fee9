"""No modules of wayword import each other in a cycle, even for types or inside a function."""

import networkx as nx
import pytest


def test_no_modules_import_each_other_in_a_cycle():
    grimp = pytest.importorskip("grimp")  # It comes with import-linter, in the `dev` extra.
    imports = grimp.build_graph("wayword", exclude_type_checking_imports=False, cache_dir=None)
    graph = nx.DiGraph(
        (module, imported)
        for module in imports.modules
        for imported in imports.find_modules_directly_imported_by(module)
    )
    assert graph.has_edge("wayword.cli.demo", "wayword.demo")  # It is inside a function.
    assert graph.has_edge("wayword", "wayword.text.monitor")  # It is under TYPE_CHECKING.
    assert [
        sorted(group) for group in nx.strongly_connected_components(graph) if len(group) > 1
    ] == []
