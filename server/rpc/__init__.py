"""The gRPC services, and a client for them."""
