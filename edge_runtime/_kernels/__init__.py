"""The built kernels, in a folder for each back end. In each stub, `Module` stands for what `kernels(name)` returns."""
