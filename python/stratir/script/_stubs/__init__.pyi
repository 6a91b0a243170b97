"""What editors and type checkers see of `T` and `I`. The names themselves live in the parser."""
