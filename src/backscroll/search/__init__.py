"""Finds stored text by its words, its meaning or its date."""
