"""The two admission webhooks, and the certificate with which they are served."""
