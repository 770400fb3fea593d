"""What the commands print: tables, progress, and the forms that `-o` names."""
