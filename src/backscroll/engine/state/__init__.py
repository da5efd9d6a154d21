"""What a process keeps of its open conversations between steps, and the ways to change it."""
