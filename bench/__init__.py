"""Benchmarks. Run `python -m bench.peers --help`."""
