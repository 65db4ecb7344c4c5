"""The running state, and the answers that gRPC, the extender and the page all give from it."""
