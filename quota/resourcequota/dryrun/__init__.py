"""What the API server and its controllers would do with objects not yet applied. Private to fairweir."""
