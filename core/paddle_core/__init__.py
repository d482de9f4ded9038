"""The code that two or more of the programs share. Nothing here is a public interface."""

__version__ = "0.2.0"
