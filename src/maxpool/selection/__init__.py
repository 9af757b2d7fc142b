"""Choose the cells that a job sees, by a box, masks or a mosaic."""
