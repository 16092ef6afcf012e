import signal

# A suite started in a script's background ignores Ctrl-C, as would the commands that it interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
