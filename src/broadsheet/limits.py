"""Every stated limit. Each lies above real use, and input past it is refused at once."""
