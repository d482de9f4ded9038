"""The stages that every request passes once: authentication, rate limits and the audit line."""
