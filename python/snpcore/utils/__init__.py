"""Utilities that every layer shares. None depends on `Study`."""
