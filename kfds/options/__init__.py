"""Every option, declared once. The commands, the functions and stored settings follow."""
