"""Readers for inbox files and task lists. They are pure: bytes in, entries and problems out."""

from postbell.formats.entry import MAX_FILE_BYTES, DateOrder, Entry, Problem, Reading, Unreadable, find_edits

__all__ = ["MAX_FILE_BYTES", "DateOrder", "Entry", "Problem", "Reading", "Unreadable", "find_edits"]
