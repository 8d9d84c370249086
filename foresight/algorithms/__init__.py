"""The methods. Each is an `Algorithm`: a baseline, a foresight term and extra losses. No file here needs a trainer."""
