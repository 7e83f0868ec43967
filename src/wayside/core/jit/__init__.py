"""JIT compilation with Numba: decorators, disk caching, data structures and calls to algorithm hooks."""
