"""Data files as documents, questions and gold evidence."""
