"""What the commands do on a user's machine, with that user's rights."""
