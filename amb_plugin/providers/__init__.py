"""The memories that the plugin brings, behind one small protocol. None needs the harness."""
