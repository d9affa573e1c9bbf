"""The operator's page: its files, and the words in which it explains a decision."""
