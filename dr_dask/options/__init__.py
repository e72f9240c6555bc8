"""What the user asked for: the job, its file and its flags. Each option is defined once."""
