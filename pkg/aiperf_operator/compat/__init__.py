"""What exists only for the users of other operators."""
