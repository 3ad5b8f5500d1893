"""One module for each profile format. Every module in this folder is found automatically.

A reader defines:

- ``confidence(start)``: from 0 to 1, how sure it is that a file starting with this text is in its
  format. The most confident reader gets the file.
- ``read(text, source, rename)``: returns the ``Reading`` of an open text file.
- ``LINE_BY_LINE``: false if the limits on lines do not apply, as for JSON or a binary file. Such a
  reader can take the file's bytes from ``text.buffer``.
"""
