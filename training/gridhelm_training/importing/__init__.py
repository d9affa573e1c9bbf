"""Reading tables as people save them, and putting their series into a plain history file."""
