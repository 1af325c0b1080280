"""History text -> turns -> passages -> index -> ranked -> packed context; and the store."""
