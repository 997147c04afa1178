"""Labelled texts: finding them in a table, splitting them, and cutting them into windows."""
