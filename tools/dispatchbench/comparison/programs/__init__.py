"""The pipeline's step that finds cases in the user's tests, benchmarks and scripts."""
