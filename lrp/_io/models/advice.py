"""These pieces of advice end several of the loaders' error messages."""

TRUST = "If you trust its author, pass --trust-model (trust=True in Python)."
CUSTOM_OBJECTS = "Name the module that defines it with --custom-objects MODULE (custom_objects= in Python)."
REBUILD = "Build the model in Keras 3, call model.load_weights() on this file, then model.save('model.keras')."
NAME_THE_RELEASE = (
    "The file does not say which Keras wrote it. If you know the release, add it to the outermost braces of the JSON, "
    'as in "keras_version": "3.10.0".'
)
