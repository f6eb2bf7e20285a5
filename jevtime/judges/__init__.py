"""The judges that jevtime serves itself: the simulator and the student."""
