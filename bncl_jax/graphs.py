"""Purchases as a jraph graph, and the one operator that passes messages along it. Only this module uses jraph.

The user-item graph and the basket hypergraph are both bipartite: a hypergraph's incidence matrix H joins items to
baskets. Each purchase is an edge of both, from its item to its group, which is its user or its basket.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int


class Graph(NamedTuple):
    """Nodes number the items first, then the groups. An edge's feature is its weight, which is 0 once it is dropped."""

    graph: jraph.GraphsTuple
    by_item: Int[Array, " edges"]
    """The edges are sorted by group; this order sorts them by item."""
    item_starts: Int[Array, " items+1"]
    group_starts: Int[Array, " groups+1"]

    @staticmethod
    def of(item: np.ndarray, group: np.ndarray, n_items: int, n_groups: int) -> "Graph":
        graph = jraph.GraphsTuple(
            nodes=None,
            edges=np.ones(len(item), np.float32),
            senders=item,
            receivers=n_items + group,
            globals=None,
            n_node=np.array([n_items + n_groups]),
            n_edge=np.array([len(item)]),
        )
        by_item = np.argsort(item, kind="stable")
        starts = np.searchsorted(item[by_item], np.arange(n_items + 1)), np.searchsorted(group, np.arange(n_groups + 1))
        return Graph(*jax.device_put((graph, by_item, *starts)))

    @property
    def n_items(self) -> int:
        return len(self.item_starts) - 1

    @property
    def n_groups(self) -> int:
        return len(self.group_starts) - 1

    @property
    def item(self) -> Int[Array, " edges"]:
        return self.graph.senders

    @property
    def group(self) -> Int[Array, " edges"]:
        return self.graph.receivers - self.n_items

    @property
    def weights(self) -> Float[Array, " edges"]:
        return self.graph.edges

    def keeping(self, kept: Array) -> "Graph":
        return self._replace(graph=self.graph._replace(edges=self.weights * kept))

    def item_degrees(self) -> Float[Array, " items"]:
        return jraph.segment_sum(self.weights, self.item, self.n_items)

    def group_degrees(self) -> Float[Array, " groups"]:
        return jraph.segment_sum(self.weights, self.group, self.n_groups, indices_are_sorted=True)


def pass_messages(graph: Graph, x: Float[Array, "senders d"], to_items: bool) -> Float[Array, "receivers d"]:
    """The definition of `neighbour_sums`, as a jraph network."""
    n_items, n_groups = graph.n_items, graph.n_groups
    nodes = jnp.pad(x, [(n_items, 0) if to_items else (0, n_groups), (0, 0)])
    network = jraph.GraphNetwork(
        update_edge_fn=lambda weight, item, group, _: weight[:, None] * (group if to_items else item),
        update_node_fn=lambda _, sent, received, __: sent if to_items else received,
    )
    sums = network(graph.graph._replace(nodes=nodes)).nodes
    return sums[:n_items] if to_items else sums[n_items:]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def sparse_product(graph: Graph, x: Float[Array, "senders d"], to_items: bool) -> Float[Array, "receivers d"]:
    """`neighbour_sums` as a CSR product. Its gradient is the product the other way, so nothing is scattered."""
    if to_items:
        rows = graph.weights[graph.by_item], graph.group[graph.by_item], graph.item_starts
    else:
        rows = graph.weights, graph.item, graph.group_starts
    return BCSR(rows, shape=(len(rows[2]) - 1, len(x))) @ x


sparse_product.defvjp(
    lambda graph, x, to_items: (sparse_product(graph, x, to_items), graph),
    lambda to_items, graph, gradient: (None, sparse_product(graph, gradient, not to_items)),
)


def neighbour_sums(graph: Graph, x: Float[Array, "senders d"], to_items: bool) -> Float[Array, "receivers d"]:
    """For each item, or else each group, the weighted sum of its neighbours' rows of `x`.

    The sparse product is faster on a CPU. On a GPU it would not repeat bit for bit.
    """
    return (sparse_product if jax.default_backend() == "cpu" else pass_messages)(graph, x, to_items)
