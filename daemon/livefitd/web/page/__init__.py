"""What the page asks for. Numbers for people are formatted here, and times stay in UTC."""
