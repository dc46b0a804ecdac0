"""SQL export."""
