"""Gathers the statistics of a float model on samples, and writes the file that ``quantize`` reads them from."""
