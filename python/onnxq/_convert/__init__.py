"""``onnxq convert``: from a model's name or folder to a repository that Transformers.js loads."""
