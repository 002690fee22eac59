"""What queries return, and how it is shown."""
