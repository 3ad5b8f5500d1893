"""Stand-in repositories, the demo, and the benchmark that checks dispatchbench itself."""
