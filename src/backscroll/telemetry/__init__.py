"""Events and their exporters."""
