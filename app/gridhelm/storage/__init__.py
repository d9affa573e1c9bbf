"""Where decisions are kept: the database, and a local spool for when it is away."""
