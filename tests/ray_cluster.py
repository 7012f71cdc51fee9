"""Start two Ray nodes on loopback, print their address, and stop them when stdin closes."""

import os
import sys

# Without these, Ray looks up its outward address and reports its use.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

from ray._private.node import Node
from ray.cluster_utils import Cluster

if __name__ == "__main__":
    # The dashboard's process asks cloud metadata services where it is, even with reporting off.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *arguments, **keywords: None
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 * 2**20}
    node |= {"node_ip_address": "127.0.0.1", "include_log_monitor": False}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"no_monitor": True})
    try:
        cluster.add_node(**node)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
