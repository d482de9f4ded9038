"""What the tests share, apart from the fixtures in conftest.py."""
