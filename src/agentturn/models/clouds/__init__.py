"""The providers' APIs as Azure, Bedrock and Vertex serve them: other addresses and credentials."""
