"""The four reproductions and their claims."""
