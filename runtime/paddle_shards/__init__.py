"""Hands out shards of data to any number of trainers. See docs/elastic.md in PaddleCloud.

This package runs in users' images, so it must need only Python 3.8's standard library.
"""

from paddle_shards import heartbeat
from paddle_shards.sampler import ElasticSampler, MicroBatch, accumulate
from paddle_shards.shard_queue import Queue, Shard, last_checkpoint

__all__ = ["ElasticSampler", "MicroBatch", "Queue", "Shard", "accumulate", "last_checkpoint"]

# A Queue starts the heartbeat's process with a call of this name.
_run_heartbeat = heartbeat.run_heartbeat
