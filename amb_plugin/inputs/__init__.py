"""Reading users' files, however they were saved: bytes to text to records to values."""
