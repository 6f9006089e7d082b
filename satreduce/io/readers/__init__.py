"""One strict reader for each table format. A reader converts an `InputFile` to a `RawTable`."""
