"""The default model. `belief` joins its parts, and `recipe` holds its constants."""
