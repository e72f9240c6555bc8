"""The commands, each as a sequence of stages between one opening and one publishing."""
