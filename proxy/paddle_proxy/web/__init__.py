"""The HTTP plumbing that the three front ends share: routes, request bodies, and streamed responses."""
