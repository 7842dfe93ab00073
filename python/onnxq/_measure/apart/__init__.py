"""Runs each model in a process of its own, so that one which crashes or hangs the runtime is only a failed model.

The process also takes the model's memory with it when it ends.
"""
