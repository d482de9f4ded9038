"""What two or more of the commands need. Nothing here is a public interface."""

__version__ = "0.1.0"
