"""A deployment plan, and its effect on each study."""
