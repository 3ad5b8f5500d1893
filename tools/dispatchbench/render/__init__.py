"""Results as text, Markdown and SVG. Renderers lay out; they decide nothing."""
