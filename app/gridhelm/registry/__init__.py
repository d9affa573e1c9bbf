"""Each site's current file and its immutable model versions, in a folder."""
