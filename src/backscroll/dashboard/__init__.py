"""A read-only web page over a store, with its metrics and a stream of statuses."""
