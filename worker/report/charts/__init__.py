"""Each chart as plain shapes, which the page draws as SVG and the summary with Pillow."""
