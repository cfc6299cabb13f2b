"""What only the workflow and its activities exchange. It is stored, but not public."""
