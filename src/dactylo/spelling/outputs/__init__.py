"""Writes transcripts as subtitles, ELAN files, tables and annotated videos."""
