"""Runs the worker of the module that the first argument names."""

import asyncio
import importlib
import sys

if __name__ == "__main__":
    asyncio.run(importlib.import_module(f"bench.chatters.{sys.argv[1]}").serve())
