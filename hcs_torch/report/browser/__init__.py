"""What runs in the browser: the template, its style, and a script for each component."""
