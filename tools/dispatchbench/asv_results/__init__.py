"""Writing the files that asv keeps."""
