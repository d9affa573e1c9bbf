"""Runs a gridhelm command against a real two-node Ray cluster that never leaves loopback.

It is a program of its own, as Ray reads its settings on import: `python ray_cluster.py train-fleet ...`.
"""

import contextlib
import os
import sys
import tempfile
from unittest import mock

from gridhelm_training.fleet_workers import RAY_DEFAULTS

LOOPBACK = "127.0.0.1"
SETTINGS = {
    # In a node, these also make Ray take loopback for its address.
    **RAY_DEFAULTS,
    "RAY_AUTH_MODE": "disabled",
    # On a loaded machine, workers must get their share of it, and a slow start is no failure.
    "RAY_worker_niceness": "0",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_health_check_failure_threshold": "100",
    "RAY_memory_monitor_refresh_ms": "0",
}


def main(scratch: str) -> None:
    os.environ.update(SETTINGS, RAY_TMPDIR=scratch)
    from ray.cluster_utils import Cluster

    from gridhelm.cli import cli

    cluster = Cluster(enable_token_auth=False)
    # A TPU would have Ray ask the cloud's metadata service about it.
    node = {"node_ip_address": LOOPBACK, "resources": {"TPU": 0}}
    try:
        # The nodes start elsewhere, so the command's relative paths mean nothing to them.
        with contextlib.chdir(scratch):
            # Even with the dashboard and usage statistics off, this process would query cloud
            # metadata addresses and report that statistics are off.
            with mock.patch("ray._private.node.Node.start_api_server"):
                cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, **node)
            # The head has no CPU, so every job crosses to this node.
            cluster.add_node(num_cpus=1, **node)
        cli([*sys.argv[1:], "--ray-address", cluster.address])
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    # Not under pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        main(folder)
