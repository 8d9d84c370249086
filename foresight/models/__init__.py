"""Loading, adapters, chat rendering, scoring and sampling."""
