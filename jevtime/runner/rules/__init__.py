"""What happens next in a run. Values go in and values come out: no clock, socket, file, process or event loop."""
