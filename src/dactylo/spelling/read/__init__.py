"""Reading clips from landmark files, data set folders and arrays."""
