"""What earlier releases left behind, which every later one must be able to go on from."""
