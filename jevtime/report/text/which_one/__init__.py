"""Which judge to take, and what each gives."""
