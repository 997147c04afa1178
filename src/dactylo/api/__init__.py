"""Whole workflows. Whatever a command does, a function here does."""
