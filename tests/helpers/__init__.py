"""What several test files share, by job. Fixtures are in conftest.py."""
