"""The formats, readers and writers of table, clause and cost files."""
