"""The nouns that every part of Vocable shares."""
