"""The device and precision, processes, the cache, atomic files and progress."""
