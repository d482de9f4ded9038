"""The parts of benchmarks/elasticdl.py."""
