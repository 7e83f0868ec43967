"""The time intervals in which two nodes are within radio range."""
