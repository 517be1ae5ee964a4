"""One reader per log format. All yield the same conversations; only these modules know a format."""
