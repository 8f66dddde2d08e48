"""Views of a result: terminal, HTML, LaTeX and pictures."""
