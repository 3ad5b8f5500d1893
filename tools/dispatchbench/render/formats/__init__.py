"""One module for each value of `--format`. Every module in this folder is found automatically.

A format defines ``render(blocks, data)``, which returns text. It gets the report both as blocks
for people to read and as JSON-ready data.
"""
