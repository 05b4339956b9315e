"""The rewrite rules, one in each file, in folders by what they do."""
