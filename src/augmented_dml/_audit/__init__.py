"""The audit: reading an analysis, challenging it, and holding the result."""
