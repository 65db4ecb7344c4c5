"""Who goes next. One pass gives out turns, and the filter, the waker, reclaim and predictions all follow it."""
