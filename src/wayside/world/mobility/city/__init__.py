"""A synthetic city that needs no input data: streets, bus lines, taxis and commuters."""
