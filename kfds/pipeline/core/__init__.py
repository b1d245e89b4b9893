"""What a build is made of: tasks, plans and stored samples, and their comparison."""
