"""ResourceQuota usage, and what applying some objects would come to: the answers of `fairweir check`."""
