"""The methods other than least squares. Each starts from the least-squares solution."""
