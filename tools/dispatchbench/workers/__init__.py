"""Starting, restarting and stopping measured processes."""
