"""What `Surfaces` knows of A2UI: catalogs, data models, and version 0.8."""
