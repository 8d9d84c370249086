"""The Cooperative RSA reference game: exact players, its dialogue language and a data generator."""
