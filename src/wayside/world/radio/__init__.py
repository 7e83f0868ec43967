"""Radio settings, path loss, fading and link rates."""
