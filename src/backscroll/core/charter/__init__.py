"""The charter: the pins and the user's own words, which open a compacted request."""
