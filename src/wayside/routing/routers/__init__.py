"""The built-in routers. They use the same interface as a user's."""
