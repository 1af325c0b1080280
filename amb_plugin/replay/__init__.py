"""Turning stored contexts into scores: endpoints, the call cache, protocols and controls."""
