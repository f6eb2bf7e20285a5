"""The judges that jevtime serves itself: the simulator, the student, and a user's own code."""
