"""Decision rules: inducing them from local reducts, storing them, and classifying new rows with them."""
