"""Business workflows that use agent turns as steps."""
