"""Instructions as text: words, stems and vocabularies."""
