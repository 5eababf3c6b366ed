"""Reads history from files, folders, standard input and topics. docs/importing.md has the formats."""
